"""How many candidates a search starts with, and the recall that it then has: both from running the real search."""

from dataclasses import replace

import numpy as np

from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.quoting import jsonb, literal
from solid_pg.engine.index.design import Design, Graph
from solid_pg.engine.index.search_sql import CHECKED
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.index.side_table import SideTable

# Of a single round. Its sampling error, and queries unlike the stored rows, must fit between this and 0.95.
_TARGET = 0.97
_CANDIDATES = (22, 30, 42, 60, 85, 120, 170, 240, 340, 480, 680, 960)
# Each query costs an exact search, so a large table gets fewer.
_FEWEST_QUERIES, _MOST_QUERIES, _SCANNED_ROWS = 40, 200, 10_000_000
# Fewer rows than this say nothing of how a larger table will behave.
_FEWEST_ROWS = 300


class Trial:
    """Searches of one graph, with stored rows as the queries. Each finds itself, which does not count."""

    def __init__(self, db: Backend, design: Design, graph: Graph, rows: int) -> None:
        self._db = db
        self._design = design
        self._weights, having = "NULL", "true"
        if graph.alone:
            self._weights = jsonb({a.name: int(a is graph.alone.attribute) for a in design.attributes})
            having = f"(s.{graph.alone.column}::real[])[{graph.alone.width}] = 0"
        count = min(max(_SCANNED_ROWS // max(rows, 1), _FEWEST_QUERIES), _MOST_QUERIES, max(rows // 5, CHECKED))
        order = f"hashint8extended(s.digest, {design.settings.seed})"
        picked = db.rows(f"SELECT s.ctid::text FROM {design.side} s WHERE {having} ORDER BY {order} LIMIT {count}")
        self._places = literal("{" + ",".join(f'"{row["ctid"]}"' for row in picked) + "}")
        self.exact = self._search(exact=True)

    def _search(self, *, exact: bool = False, candidates: int | None = None) -> dict[str, list[float]]:
        design = self._design
        self._db.tick("measuring the index's recall")
        arguments = f"{CHECKED + 1}, NULL, NULL, NULL, {self._weights}, {literal(exact)}, {literal(candidates)}, NULL"
        search = f"{design.name('search')}({design.as_query('t')}, NULL, {arguments}, {literal(self._db.caller_path)})"
        rows = self._db.rows(
            f"""SELECT s.ctid::text, ARRAY(SELECT distance FROM {search}) AS distances
                FROM {design.side} s JOIN {design.relation.sql} t ON {SideTable(design).joined("s", "t")}
                WHERE s.ctid = ANY ({self._places}::tid[])"""
        )
        return {row["ctid"]: row["distances"][1:] for row in rows}

    def recall(self, candidates: int | None = None) -> float | None:
        """The share of the answers that are as near as the last of an exact search."""
        found = self._search(candidates=candidates)
        hits = [d <= wanted[-1] for query, wanted in self.exact.items() for d in found.get(query, ()) if wanted]
        return float(np.mean(hits)) if hits else None

    def candidates(self, rows: int) -> int | None:
        """The fewest that reach the target, or None if the graph is no shortcut."""
        for count in _CANDIDATES:
            if count > rows / 4:
                break
            if (self.recall(count) or 0) >= _TARGET:
                return count
        return None

    @property
    def reach(self) -> float | None:
        return max((distances[-1] for distances in self.exact.values() if distances), default=None)


def calibrated(db: Backend, design: Design, rows: int) -> tuple[IndexSettings, Trial]:
    """The settings with each graph's candidates and reach, and the main graph's trial."""
    trials = [Trial(db, design, graph, rows) for graph in design.graphs]
    if rows < _FEWEST_ROWS:
        return design.settings, trials[0]
    candidates, reaches = [trial.candidates(rows) for trial in trials], [trial.reach for trial in trials]
    return replace(design.settings, table_rows=rows, candidates=candidates, reaches=reaches), trials[0]
