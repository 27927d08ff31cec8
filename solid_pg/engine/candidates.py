"""The rows that a search ranks: those with the nearest codes, or all that pass its filter.

Every query here runs with the caller's rights and `search_path`, so it qualifies all that it names.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.engine.catalog import SCHEMA
from solid_pg.engine.database import Backend, Parameter, Row, changed
from solid_pg.engine.functions import metric_helper
from solid_pg.engine.loaded import Loaded
from solid_pg.engine.numerals import number_lists
from solid_pg.engine.packing import operands
from solid_pg.engine.quoting import ident, literal
from solid_pg.engine.side_table import SideTable
from solid_pg.methods.coder import Probe
from solid_pg.methods.space import Matrix

_SMALL_GRAPH = 100_000
_WIDEST_BEAM = 1_000
_LONGEST_WALK = 20_000
# How far the graph is walked for rows that pass a filter, per candidate, before those rows' codes are scanned.
_WALK = 50
_HALF_PRECISION = 2e-3


class Query(NamedTuple):
    packed: bytes
    texts: Sequence[str | None]
    """Its values of the custom attributes."""
    probe: Probe
    blank: bool
    """Whether it has no attribute at all, and so no twin."""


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
            f", {values[position].text} AS text{position}" for position in packing.customs
        )
        self.columns = ", ".join(map(ident, dict.fromkeys(loaded.part.columns)))
        self.joined = side.joined("s", "t")
        # The cast loads pgvector, which defines its settings.
        [found] = db.rows(
            f"SELECT '[1]'::{loaded.relation.vector_schema}.vector AS loaded, "
            "pg_catalog.current_setting('hnsw.max_scan_tuples', true) IS NOT NULL AS iterative"
        )
        self.iterative = bool(found["iterative"])


class Candidates:
    """Each row has its `key` as JSON members, is `packed`, and has a `text` and a `metric` for each custom position."""

    def __init__(
        self, db: Backend, loaded: Loaded, query: Query, condition: str | None, params: Sequence[str | None]
    ) -> None:
        self._db = db
        self._loaded = loaded
        self._query = query
        self._sql = loaded.derived(_Statements, db)
        self._parameters: list[Parameter] = list(params)
        self._select = self._sql.select
        packing = loaded.coordinates.packing
        for position, text in zip(packing.customs, query.texts, strict=True):
            attribute = packing.attributes[position]
            metric = ident(SCHEMA, f"{loaded.part.prefix}_{metric_helper(position)}")
            given = f"{self._bind(text)}::{attribute.column.sql_type}"
            self._select += f", {metric}(t.{ident(attribute.name)}, {given}) AS metric{position}"
        self._gap = self._gap_from(query.probe.code)
        # The filter sees the table alone. The line break ends any comment in it.
        where = "" if condition is None else f" WHERE ({condition}\n)"
        self._rows = f"(SELECT {self._sql.columns} FROM {loaded.relation.sql}{where}) t"
        self._row = f"LATERAL (SELECT * FROM {self._rows} WHERE {self._sql.joined} OFFSET 0) t"
        if "$" in where:
            # On its own first, so that a placeholder beyond `params` is an error and not one of our parameters.
            db.prepared(f"SELECT FROM {self._rows} LIMIT 0", *params)

    def _bind(self, text: str | None) -> str:
        self._parameters.append(text)
        return f"${len(self._parameters)}"

    def _gap_from(self, code: Matrix) -> str:
        schema, given = self._loaded.relation.vector_schema, self._bind(number_lists(code[None], digits=5)[0])
        return f"(s.code OPERATOR({schema}.<->) (SELECT {given}::{schema}.halfvec))"

    @cached_property
    def _twins(self) -> _Twins:
        code = self._query.probe.stored_code()
        tolerance = _HALF_PRECISION * (float(np.linalg.norm(code)) + 0.1)
        reach = float(np.linalg.norm(code - self._query.probe.code)) + tolerance
        within = f"OPERATOR(pg_catalog.<=) {self._bind(repr(tolerance))}::double precision"
        return _Twins(self._gap_from(code), within, reach)

    def everything(self) -> Iterable[list[Row]]:
        return self._batches(f"SELECT {self._select} FROM {self._rows}")

    def _batches(self, sql: str) -> Iterable[list[Row]]:
        return self._db.batches(sql, self._loaded.coordinates.batch_rows, *self._parameters)

    def nearest(self, count: int) -> Iterable[list[Row]]:
        """The query's twins, then the `count` matching rows with the nearest codes; fewer only if there are no more."""
        size = self._loaded.coordinates.batch_rows
        for beam in self._beams(count, size):
            if rows := self._through_graph(count, beam):
                return [rows[start : start + size] for start in range(0, len(rows), size)]
        twins = self._twins
        # Adding 0 keeps the planner off the graph, even if it folds the CASE.
        return self._batches(
            f"""SELECT {self._select} FROM (
                    SELECT t.* FROM {self._sql.side.name} s JOIN {self._rows} ON {self._sql.joined}
                    ORDER BY CASE WHEN {twins.gap} {twins.within} AND {literal(not self._query.blank)} THEN 0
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
        packed = self._query.packed
        passed = rows[-1]["packed"] != packed and any(row["packed"] == packed for row in rows)
        if passed or self._query.blank or rows[-1]["gap"] > self._twins.reach:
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
