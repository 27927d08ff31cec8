"""How many candidates a search starts with, and the recall that it then has: both from running the real search."""

from dataclasses import replace

import numpy as np

from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.quoting import ident, jsonb, literal
from solid_pg.engine.index.design import Design, Graph
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.index.side_table import SideTable
from solid_pg.engine.index.statements import CHECKED

# Of a single round. Its sampling error must fit between this and 0.95.
_TARGET = 0.975
# For the queries that get fewer candidates. It is stricter, so that all together still reach the target. They must be a
# third of the trial's, or they would be too few to tell.
_NEAR_TARGET, _NEAR_SHARE = 0.99, 1 / 3
# The other queries then get up to this many times the candidates, to make up for what the first round loses. On wide
# vectors, each further 0.01 of recall took twice the time.
_MOST_RAISED = 2
_CANDIDATES = (20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 900)  # steps of root 2, under ef_search's limit
# Each query costs an exact search, so a large table gets fewer.
_FEWEST_QUERIES, _MOST_QUERIES, _SCANNED_ROWS = 40, 150, 8_000_000
# Fewer rows than this say nothing of how a larger table will behave.
_FEWEST_ROWS = 300
# The first rows of a distant group each attach to another part of the graph, and the later ones never link to them.
# So a query scans if it lies this many times as far out as all but a thousandth of the rows.
_DISTANT = 2


class Trial:
    """Searches of one graph. A query is a stored row, which finds itself, so the first answer does not count.

    An `altered` query has one attribute unknown, or taken from another row.
    """

    def __init__(self, db: Backend, design: Design, graph: Graph, rows: int, *, altered: bool = False) -> None:
        self._db = db
        self._design = design
        self._rows = rows
        self._weights, having = "NULL", "true"
        if graph.alone:
            self._weights = jsonb({a.name: int(a is graph.alone.attribute) for a in design.attributes})
            having = f"(s.{graph.alone.column}::real[])[{graph.alone.width}] = 0"
        count = min(max(_SCANNED_ROWS // max(rows, 1), _FEWEST_QUERIES), _MOST_QUERIES, max(rows // 5, CHECKED))
        order = f"hashtextextended(concat({design.key_list('s')}), {design.settings.seed})"
        picked = db.rows(f"SELECT s.ctid::text FROM {design.side} s WHERE {having} ORDER BY {order} LIMIT {count}")
        self._places = [row["ctid"] for row in picked]
        self._altered = altered
        self._judged = list(range(len(picked)))
        self._found: dict[int, list[list[float]]] = {}
        self.exact = self._search(exact=True)

    def _search(self, *, exact: bool = False, candidates: int | None = None) -> list[list[float]]:
        design = self._design
        self._db.tick("measuring the index's recall")
        count, names = len(design.attributes), [ident(attribute.name) for attribute in design.attributes]
        # Successive queries alter successive attributes, each in both ways.
        fields = [
            f"CASE WHEN (u.place / 2) % {count} <> {i} THEN t.{name} WHEN u.place % 2 = 0 THEN o.{name} END"
            for i, name in enumerate(names)
        ]
        query = f"ROW({', '.join(fields)})::{design.name('query')}" if self._altered else design.as_query("t")
        options = f"{CHECKED + 1}, NULL, NULL, NULL, {self._weights}, {literal(exact)}, {literal(candidates)}, NULL"

        def row(alias: str, place: str) -> str:
            joined = f"{design.side} s JOIN {design.relation.sql} t ON {SideTable(design).joined('s', 't')}"
            columns = ", ".join(f"t.{name}" for name in names)
            return f"LATERAL (SELECT {columns} FROM {joined} WHERE s.ctid = {place} LIMIT 1) {alias}"

        rows = self._db.rows(
            f"""SELECT u.place, ARRAY(SELECT n.distance FROM {design.name("search")}(
                                  {query}, NULL, {options}, {literal(self._db.caller_path)}) n) AS distances
                FROM unnest($1::text[]::tid[], $2::text[]::tid[]) WITH ORDINALITY u(own, other, place),
                     {row("t", "u.own")}, {row("o", "u.other")}""",
            list(self._places),
            [*self._places[1:], *self._places[:1]],
        )
        found = {row["place"]: row["distances"][1:] for row in rows}
        # Others may delete a row between two searches.
        return [found.get(place + 1, []) for place in range(len(self._places))]

    def _pairs(self, candidates: int | None) -> list[tuple[list[float], list[float]]]:
        """For each query that has answers, the distances that the search found and the exact ones."""
        found = self._found.get(candidates or 0) or self._search(candidates=candidates)
        if candidates:
            self._found[candidates] = found
        return [(found[i], self.exact[i]) for i in self._judged if found[i] and self.exact[i]]

    def _counts(self, least: int) -> list[int]:
        return [count for count in _CANDIDATES if least <= count <= self._rows / 4]

    def recall(self, candidates: int | None = None) -> float | None:
        """The share of the answers that are as near as the last of an exact search."""
        hits = [distance <= exact[-1] for found, exact in self._pairs(candidates) for distance in found]
        return float(np.mean(hits)) if hits else None

    def candidates(self, least: int = 0) -> int | None:
        """The fewest that reach the target, or None if the graph is no shortcut."""
        return next((count for count in self._counts(least) if (self.recall(count) or 0) >= _TARGET), None)

    def keep_hardest(self, reach: float) -> None:
        """From now on, judge only the queries that took a value from another row and have answers beyond `reach`."""
        self._judged = [i for i in self._judged if i % 2 and max(self.exact[i], default=0) > reach]

    def near(self, least: int, most: float) -> tuple[int, float] | tuple[None, None]:
        """The fewest candidates that suffice where the answers lie near, and how near that is.

        The graph serves a query well if it is like the stored rows, and such a query has near answers.
        """
        for count in (count for count in self._counts(least) if count <= most):
            judged = sorted((found[-1], np.less_equal(found, exact[-1]).mean()) for found, exact in self._pairs(count))
            passing = np.flatnonzero(np.cumsum([recall - _NEAR_TARGET for _, recall in judged]) >= 0)
            if len(passing) and passing[-1] >= _NEAR_SHARE * len(judged):
                return count, judged[passing[-1]][0]
        return None, None

    @property
    def reach(self) -> float | None:
        return max((distances[-1] for distances in self.exact if distances), default=None)


def calibrated(db: Backend, design: Design, rows: int) -> tuple[IndexSettings, Trial]:
    """The settings with each graph's candidates and reach, and the main graph's trial."""
    main = Trial(db, design, design.graphs[0], rows)
    edge = value(
        db, f"SELECT percentile_disc(0.999) WITHIN GROUP (ORDER BY {design.length('s.')}) FROM {design.side} s"
    )
    settings = replace(design.settings, extent=_DISTANT * edge if edge else design.settings.extent)
    if rows < _FEWEST_ROWS:
        return settings, main
    trials = [main, *(Trial(db, design, graph, rows) for graph in design.graphs[1:])]
    candidates, reaches = [trial.candidates() for trial in trials], [trial.reach for trial in trials]
    unstored = count = reach = None
    if least := candidates[0]:
        altered = Trial(db, design, design.graphs[0], rows, altered=True)
        unstored = altered.candidates(least)
        # A first round that saves less than half is not worth the times that it fails.
        count, reach = altered.near(least, (unstored or np.inf) / 2)
        if unstored and reach is not None:
            # The easy queries no longer get that far, and cannot make up for the others.
            altered.keep_hardest(reach)
            unstored = min(altered.candidates(unstored) or _CANDIDATES[-1], _MOST_RAISED * unstored)
    settings = replace(settings, table_rows=rows, candidates=candidates, reaches=reaches)
    return replace(settings, unstored=unstored, near_candidates=count, near_reach=reach), main
