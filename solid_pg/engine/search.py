"""`solid_knn` and `solid_range`: candidates by their codes, then a ranking of the rows themselves.

Every query here runs with the caller's rights and `search_path`, so it qualifies all that it names.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.catalog import SCHEMA
from solid_pg.engine.database import Backend, Parameter, Row, changed
from solid_pg.engine.fills import number_lists
from solid_pg.engine.loaded import Loaded, load
from solid_pg.engine.packing import as_text, operands
from solid_pg.engine.quoting import ident, literal
from solid_pg.engine.scoring import Scorer
from solid_pg.engine.side_table import SideTable, batch_size
from solid_pg.errors import SolidError
from solid_pg.methods.cordis import Floats
from solid_pg.methods.factors import default_factors
from solid_pg.methods.space import Matrix

_UNDEFINED_TABLE = "42P01"
_SMALL_GRAPH = 100_000
_WIDEST_BEAM = 1_000
_LONGEST_WALK = 20_000
# How far the graph is walked for rows that pass a filter, per candidate, before those rows' codes are scanned.
_WALK = 50
_HALF_PRECISION = 2e-3


@dataclass(frozen=True)
class Request:
    oid: int
    layout: str
    packed: bytes
    texts: Sequence[str | None]
    """The query's values of the custom attributes."""
    k: int | None
    radius: float | None
    filter: str | None
    params: Sequence[str | None] | None
    weights: Sequence[float] | None
    exact: bool | None
    candidates: int | None


def search(db: Backend, request: Request) -> str:
    """A JSON array of the neighbours' keys and distances, nearest first."""
    if request.radius is None:
        if request.k is None:
            raise SolidError("k or the radius is NULL", "Give a number.")
        limits.whole("k", request.k, 0, 0, limits.NEIGHBOURS)
    elif math.isnan(request.radius):
        raise SolidError("the radius is NaN", "Give a number.")
    limits.whole("candidates", request.candidates, 0, 1, limits.NEIGHBOURS)

    def attempt() -> str | None:
        with db.attempt(_UNDEFINED_TABLE):
            return _Search(db, request).run()
        return None

    # A rebuild can drop the side table that this snapshot knows. A newer snapshot finds the new one; a transaction
    # that cannot take one ranks every row.
    return attempt() or db.afresh(attempt) or _Search(db, replace(request, exact=True)).run()


class _Twins(NamedTuple):
    """How to find the rows identical to the query. They are at 0, but a sparse row's code is far from its probe's."""

    gap: str
    """SQL for a code's distance from theirs."""
    within: str
    """The comparison that their `gap` passes."""
    reach: float
    """How far their code can be from the probe's."""


class _Statements:
    """The parts of an index's queries that do not change between searches."""

    def __init__(self, loaded: Loaded, db: Backend) -> None:
        assert loaded.key
        packing, side = loaded.coordinates.packing, SideTable(loaded)
        self.side = side
        values = operands(packing.attributes, "t")
        self.select = f"{side.key_json('t')} AS key, {packing.sql(values)} AS packed" + "".join(
            f", {as_text(values[position])} AS text{position}" for position in packing.customs
        )
        self.columns = ", ".join(map(ident, dict.fromkeys(loaded.part.columns)))
        self.joined = side.joined("s", "t")
        self.factors = None
        if packing.customs:
            settings = loaded.part.settings
            self.factors = default_factors(np.array(settings["correlations"]), settings["threshold"])
        # The cast loads pgvector, which defines its settings.
        [found] = db.rows(
            f"SELECT '[1]'::{loaded.relation.vector_schema}.vector AS loaded, "
            "pg_catalog.current_setting('hnsw.max_scan_tuples', true) IS NOT NULL AS iterative"
        )
        self.iterative = bool(found["iterative"])


class _Search:
    def __init__(self, db: Backend, request: Request) -> None:
        self._db = db
        self._request = request
        self._loaded = loaded = load(db, request.oid, "index", layout=request.layout)
        if "statements" not in loaded.derived:
            loaded.derived["statements"] = _Statements(loaded, db)
        self._sql: _Statements = loaded.derived["statements"]
        coordinates = loaded.coordinates
        query = coordinates.packing.unpack([request.packed])
        self._matrix = matrix = coordinates.matrix(query)
        self._blank = bool(np.isnan(matrix).all()) and not any(text is not None for text in request.texts)
        self._scorer = Scorer(coordinates, loaded.model, query, matrix, self._sql.factors, request.weights)

        self._parameters: list[Parameter] = list(request.params or ())
        self._select = self._sql.select
        for position, text in zip(coordinates.packing.customs, request.texts, strict=True):
            attribute = coordinates.packing.attributes[position]
            metric = ident(SCHEMA, f"{loaded.part.prefix}_metric{position}")
            given = f"{self._bind(text)}::{attribute.column.sql_type}"
            self._select += f", {metric}(t.{ident(attribute.name)}, {given}) AS metric{position}"
        self._gap = self._gap_from(self._scorer.probe.code)
        # The filter sees the table alone. The line break ends any comment in it.
        where = "" if request.filter is None else f" WHERE ({request.filter}\n)"
        self._rows = f"(SELECT {self._sql.columns} FROM {loaded.relation.sql}{where}) t"
        self._row = f"LATERAL (SELECT * FROM {self._rows} WHERE {self._sql.joined} OFFSET 0) t"
        if request.filter is not None and "$" in request.filter:
            # On its own first, so that a placeholder beyond `params` is an error and not one of our parameters.
            db.prepared(f"SELECT FROM {self._rows} LIMIT 0", *(request.params or ()))

    def _bind(self, text: str | None) -> str:
        self._parameters.append(text)
        return f"${len(self._parameters)}"

    def _gap_from(self, code: Matrix) -> str:
        schema, given = self._loaded.relation.vector_schema, self._bind(number_lists(code[None], digits=5)[0])
        return f"(s.code OPERATOR({schema}.<->) (SELECT {given}::{schema}.halfvec))"

    @cached_property
    def _twins(self) -> _Twins:
        code = self._loaded.model.encode(self._matrix)[0]
        tolerance = _HALF_PRECISION * (float(np.linalg.norm(code)) + 0.1)
        reach = float(np.linalg.norm(code - self._scorer.probe.code)) + tolerance
        within = f"OPERATOR(pg_catalog.<=) {self._bind(repr(tolerance))}::double precision"
        return _Twins(self._gap_from(code), within, reach)

    def run(self) -> str:
        request = self._request
        if request.k == 0:
            return "[]"
        if request.exact:
            keys, distances, _ = self._rank(self._batches(f"SELECT {self._select} FROM {self._rows}"))
        elif request.k is not None:
            keys, distances, _ = self._rank(self._nearest(self._candidates(request.k)))
        else:
            keys, distances = self._within()
        return (
            "[" + ",".join(f'{{{key},"distance":{d!r}}}' for key, d in zip(keys, distances.tolist(), strict=True)) + "]"
        )

    def _candidates(self, k: int) -> int:
        request = self._request
        if request.candidates is not None:
            return max(k, request.candidates)
        count = self._loaded.model.candidates * max(1.0, k / 10) ** 0.75
        packing = self._loaded.coordinates.packing
        if request.weights is not None or packing.customs:
            # The codes hold the fitted weights and nothing of a custom attribute. The further the ranking is from
            # that, the more rows need a look.
            coded = np.array([0 if a.kind == "custom" else a.weight for a in packing.attributes])
            count *= 1 + 40 * np.abs(self._scorer.weights - coded / (coded.sum() or 1)).sum() ** 2
        return max(math.ceil(1.5 * k), math.ceil(count))

    def _within(self) -> tuple[list[str], Floats]:
        """Widen the search until the last hit has as many misses after it as a search for that many would look at."""
        count = self._candidates(10)
        while True:
            keys, distances, (seen, last_hit) = self._rank(self._nearest(count))
            if seen < count or (count >= 2 * last_hit and count >= self._candidates(len(keys))):
                return keys, distances
            count *= 4

    def _batches(self, sql: str) -> Iterable[list[Row]]:
        return self._db.batches(sql, batch_size(self._loaded), *self._parameters)

    def _nearest(self, count: int) -> Iterable[list[Row]]:
        """The query's twins, then the `count` matching rows with the nearest codes; fewer only if there are no more."""
        size = batch_size(self._loaded)
        for beam in self._beams(count, size):
            if rows := self._through_graph(count, beam):
                return [rows[start : start + size] for start in range(0, len(rows), size)]
        twins = self._twins
        # Adding 0 keeps the planner off the graph, even if it folds the CASE.
        return self._batches(
            f"""SELECT {self._select} FROM (
                    SELECT t.* FROM {self._sql.side.name} s JOIN {self._rows} ON {self._sql.joined}
                    ORDER BY CASE WHEN {twins.gap} {twins.within} AND {literal(not self._blank)} THEN 0
                                  ELSE {self._gap} END OPERATOR(pg_catalog.+) 0::double precision
                    LIMIT {count}) t"""
        )

    def _beams(self, count: int, batch: int) -> list[int]:
        """The values of `ef_search` to try before the codes are scanned."""
        # A beam of one width misses more of the nearest codes in a larger graph: twice as wide for ten times the rows.
        wanted = math.ceil(count * max(1.0, self._loaded.part.settings["table_rows"] / _SMALL_GRAPH) ** 0.3)
        if self._sql.iterative:
            # A walk's rows are all held at once.
            longest = max(_WIDEST_BEAM, min(_LONGEST_WALK, 8 * batch))
            return [min(wanted, _WIDEST_BEAM)] if count <= longest else []
        # The walk ends with its beam, part of which goes to dead rows and to those that fail the filter.
        beams = {min(times * wanted, _WIDEST_BEAM) for times in (1, 4, _WALK)}
        return sorted(beam for beam in beams if beam >= count)

    def _through_graph(self, count: int, beam: int) -> list[Row] | None:
        """None if the graph does not yield them all."""
        settings = {"enable_sort": "off", "jit": "off", "plan_cache_mode": "force_generic_plan"}
        settings["hnsw.ef_search"] = str(max(beam, 20))
        if self._sql.iterative:
            settings |= {"hnsw.iterative_scan": "relaxed_order", "hnsw.max_scan_tuples": str(_WALK * count)}
            if count > _WIDEST_BEAM:
                settings["hnsw.scan_mem_multiplier"] = "8"
        sql = f"SELECT {self._select}, s.gap FROM ({self._walk(self._gap)}) s, {self._row} LIMIT {count}"
        with changed(self._db.prepared, settings):
            rows = self._db.prepared(sql, *self._parameters)
            return self._with_twins(rows) if len(rows) == count else None

    def _walk(self, gap: str) -> str:
        side = self._sql.side
        return f"SELECT {', '.join(side.keys)}, {gap} AS gap FROM {side.name} s ORDER BY gap"

    def _with_twins(self, rows: list[Row]) -> list[Row] | None:
        """Twins share one code, so a walk that went past it has found them all."""
        packed = self._request.packed
        passed = rows[-1]["packed"] != packed and any(row["packed"] == packed for row in rows)
        if passed or self._blank or rows[-1]["gap"] > self._twins.reach:
            return rows
        near = self._db.prepared(
            f"""SELECT found.* FROM ({self._walk(self._twins.gap)} LIMIT {len(rows)}) s
                LEFT JOIN LATERAL (SELECT {self._select} FROM {self._row}) found ON true
                WHERE s.gap {self._twins.within}""",
            *self._parameters,
        )
        twins = {row["key"]: row for row in near if row["key"]}
        if len(twins) < len(near) == len(rows):
            return None  # The filter took some, and there may be more.
        return [*twins.values(), *(row for row in rows if row["key"] not in twins)]

    def _rank(self, batches: Iterable[list[Row]]) -> tuple[list[str], Floats, tuple[int, int]]:
        """The answer among some rows, in bounded memory; then how many rows there were, and the last hit's place."""
        request = self._request
        keys: list[str] = []
        parts = [np.empty(0)]
        seen = last_hit = 0
        for rows in batches:
            distances = self._distances(rows)
            hits = np.argsort(distances, kind="stable")[: request.k]
            if request.radius is not None:
                hits = hits[distances[hits] <= request.radius]
                last_hit = seen + int(hits.max()) + 1 if len(hits) else last_hit
                limits.at_most(
                    "the number of rows in range", len(keys) + len(hits), limits.NEIGHBOURS, "Lower the radius."
                )
            seen += len(rows)
            keys += [rows[hit]["key"] for hit in hits.tolist()]
            parts.append(distances[hits])
            if request.k is not None and len(keys) > 4 * request.k + 10_000:
                keys, kept = _nearest_first(keys, parts, request.k)
                parts = [kept]
        return *_nearest_first(keys, parts, request.k), (seen, last_hit)

    def _distances(self, rows: list[Row]) -> Floats:
        request, coordinates = self._request, self._loaded.coordinates
        positions = coordinates.packing.customs
        packed = [row["packed"] for row in rows]
        records = coordinates.packing.unpack(packed)
        customs = np.array([[row[f"metric{p}"] for p in positions] for row in rows], np.float64) if positions else None
        distances: Floats = self._scorer.distances(records, coordinates.matrix(records), customs) @ self._scorer.weights
        if not self._blank:
            # Rows that are identical as stored are at 0, gaps and all.
            for place in [place for place, row in enumerate(packed) if row == request.packed]:
                if [rows[place][f"text{p}"] for p in positions] == list(request.texts):
                    distances[place] = 0
        return distances


def _nearest_first(keys: list[str], parts: list[Floats], k: int | None) -> tuple[list[str], Floats]:
    distances = np.concatenate(parts)
    order = np.argsort(distances, kind="stable")[:k]
    return [keys[place] for place in order.tolist()], distances[order]
