"""The encoder in SQL: the functions that turn one row into its digest and its sketch.

`methods.index` computes the same for a whole table at a time.
"""

import math

from solid_pg.engine.attributes.base import INFINITY
from solid_pg.engine.db.database import SAFE_PATH, Database
from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance.query_sql import JsonQuery
from solid_pg.engine.index.design import Design, VectorPart
from solid_pg.engine.index.vectors import Vectors
from solid_pg.engine.index.weights_table import (
    CONSTANTS,
    FIRST_PROJECTION,
    LOGITS,
    OUTPUTS,
    POSITION_BITS,
    placement,
    write_weights_table,
)
from solid_pg.methods.index.basis import LARGEST

_FLOATS = "double precision[]"


def _clipped(x: str, limit: object) -> str:
    return f"least(greatest({x}, -{limit}), {limit})"


def _tame(x: str) -> str:
    """PostgreSQL raises an error where a product or a cast overflows or underflows."""
    return f"({_clipped(x, '1e100')} + 1e-80 - 1e-80)"


def _single(x: str) -> str:
    """A coordinate that single precision holds, and can multiply by any weight."""
    return f"({_clipped(x, f'{LARGEST:g}')} + 1e-6 - 1e-6)::double precision"


class EncoderSql:
    def __init__(self, design: Design, query: JsonQuery) -> None:
        self._design = design
        self._query = query
        self._encoder = design.coder.encoder
        self._basis = self._encoder.basis
        self._v = Vectors(design.pgvector)
        self._table = design.name("network")
        self._values = query.operands("(q)")

    def write(self, db: Database) -> None:
        design, functions = self._design, self._design.functions
        q = [f"q {self._query.type}"]
        labels = "STABLE PARALLEL SAFE"
        functions.sql("read", [f"t {design.relation.sql}"], self._query.type, design.as_query("(t)"), labels)
        digest = f"hash_array_extended(ARRAY[{design.packing.sql(self._values)}], 0)"
        functions.sql("digest", q, "bigint", digest, labels)
        cells = self._cells()
        returns = ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in cells.items())
        functions.query("cells", q, returns, f"SELECT {', '.join(sql for _, sql in cells.values())}", labels)
        write_weights_table(db, design)
        outputs = ", ".join(f"{name} {sql_type}" for name, sql_type in design.sketch_columns.items())
        functions.plpgsql(
            "encode",
            q,
            f"TABLE ({outputs})",
            self._body(cells),
            f"STABLE PARALLEL SAFE ROWS 1 SET search_path = {SAFE_PATH} SET plan_cache_mode = force_generic_plan "
            "SET enable_sort = off SET jit = off",
        )

    def _cells(self) -> dict[str, tuple[str, str]]:
        """The type and the SQL of each part of a row, in its geometry. A bound function follows renamed types."""
        design, cells = self._design, {}
        coded, values = design.packing.coded, self._values
        for name, positions, sql_type in (("scalars", design.numbers, _FLOATS), ("hashes", design.labels, "bigint[]")):
            cells[name] = sql_type, f"{array(coded[p].mapped(values[p]) for p in positions)}::{sql_type}"
        for i, vector in enumerate(design.vectors):
            stored = vector.as_pgvector(values[vector.position])
            mapped = vector.attribute.mapped(values[vector.position])
            cells[f"elements{i}"] = (self._v.type, stored) if stored else (_FLOATS, mapped)
        return cells

    def _layer(self, layer: int, result: str, x: str = "x") -> str:
        """An array of `result` for each unit, in which {} stands for the unit's weighted sum."""
        total = self._v.apply("<#>", "w.w", x)
        units = f"{self._table} w WHERE w.layer = {layer} AND w.unit > 0"
        return f"ARRAY(SELECT {result.format(total)} FROM {units} ORDER BY w.unit)"

    def _reduce(self, i: int, vector: VectorPart) -> list[str]:
        """Steps that append a vector's kept values to `raw`, and the squared length of a wide one to `squares`."""
        v, cell, size, width = self._v, f"elements{i}", vector.projection.size, len(vector.projection.centre)
        _, factor, unit = placement(self._design, vector.position)
        blank, steps = f"array_fill(NULL::double precision, '{{{size}}}')", []
        layer = FIRST_PROJECTION + i
        centre = f"FROM {self._table} w WHERE w.layer = {layer} AND w.unit = 0"
        if vector.as_pgvector(self._values[vector.position]):
            present = f"{v.call('vector_norm', cell)} > 0" if unit else f"{cell} IS NOT NULL"
            given = v.call("l2_normalize", cell) if unit else cell
            centred = f"x := (SELECT {v.apply('-', given, 'w.w')} {centre});"
            squares = f"({v.call('vector_norm', 'x')} * {literal(factor)}) ^ 2"
        else:
            finite = f"CASE WHEN abs(e) < {INFINITY} THEN {_tame('e')} END"
            if unit:
                steps.append(
                    f"{cell} := ARRAY(SELECT e / NULLIF(sqrt(avg(e * e) OVER () * {width}), 0) "
                    f"FROM (SELECT {finite} AS e FROM unnest({cell}) e) finite);"
                )
            if vector.projection.axes is None:
                return [*steps, f"raw := raw || COALESCE(NULLIF({cell}, '{{}}'), {blank});"]
            steps.append(f"share := (SELECT count({finite}) FROM unnest({cell}) e) / {literal(float(width))};")
            coordinate = _single(f"({_tame('e')} - o) * {literal(factor)}")
            present = "share > 0"
            elements = f"unnest({cell}, (SELECT w.offsets {centre})) u(e, o)"
            scaled = f"ARRAY(SELECT CASE WHEN abs(e) < {INFINITY} THEN {coordinate} / share ELSE 0 END FROM {elements})"
            centred = f"x := {v.of(scaled)};"
            squares = f"{v.call('vector_norm', 'x')} ^ 2 * share"
        return [
            *steps,
            f"IF {present} THEN",
            f"    {centred}",
            f"    squares[{i + 1}] := {squares};",
            f"    raw := raw || {self._layer(layer, _clipped('{}', '1e30'))};",
            "ELSE",
            f"    raw := raw || {blank};",
            "END IF;",
        ]

    def _one_hot(self) -> list[str]:
        """A label that was not learnt takes its attribute's last slot, and is kept in `rare`."""
        basis = self._basis
        ends = f"'{{{','.join(map(str, basis.slot_starts + basis.slots))}}}'::integer[]"
        return [
            f"slots := array_fill(0::real, '{{{basis.slots.sum()}}}');",
            f"FOR i IN 1..{len(basis.labels)} LOOP",
            "    CONTINUE WHEN hashes[i] IS NULL;",
            f"    hash := (hashes[i] & {~POSITION_BITS}) | (i - 1);",
            "    slot := array_position(constants.hashes, hash);",
            "    IF slot IS NULL THEN",
            "        rare := rare || hash;",
            f"        slot := ({ends})[i];",
            "    END IF;",
            "    slots[slot] := 1;",
            "END LOOP;",
            f"labels := {self._v.of('slots')};",
        ]

    def _network(self) -> list[str]:
        """Steps that fill `filled`, `deviations` and `labels` where the row has gaps."""
        v, basis = self._v, self._basis
        inputs = [v.constant([1]), *["inputs", "gaps"] * bool(basis.continuous), *["labels"] * bool(basis.labels)]
        steps = [f"x := {v.apply('||', *inputs)};"]
        for layer in range(1, len(self._encoder.student.layers)):
            steps.append(f"x := {v.apply('||', 'x', v.of(self._layer(layer, 'greatest(0, {})')))};")
        if basis.continuous:
            size = basis.continuous
            output = _single(f"greatest(CASE WHEN w.unit > {size} THEN 0 END, {{}})")
            steps += [
                f"outputs := {v.of(self._layer(OUTPUTS, output))};",
                f"filled := {v.apply('+', 'filled', v.apply('*', 'gaps', v.slice('outputs', 0, size)))};",
                f"deviations := {v.slice('outputs', size, len(self._encoder.doubts))};",
            ]
        if basis.labels:
            power = f"exp({_clipped(v.apply('<#>', 'w.w', 'x'), 30)})"
            steps.append(
                f"""labels := {
                    v.of(f'''ARRAY(
            SELECT COALESCE(power / sum(power) OVER (PARTITION BY owner), slots[unit])
            FROM (SELECT w.owner, w.unit, CASE WHEN hashes[w.owner] IS NULL THEN {power} END AS power
                  FROM {self._table} w WHERE w.layer = {LOGITS} OFFSET 0) logits
            ORDER BY unit)''')
                };"""
            )
        return steps

    def _sketch(self) -> list[str]:
        v, design, count = self._v, self._design, len(self._design.numbers)
        steps = []
        if count:
            middle, half = (
                v.slice("filled", 0, count),
                v.apply("*", *(v.slice(x, 0, count) for x in ("gaps", "deviations"))),
            )
            steps += [
                f"x := {half};",
                f"numbers := {v.apply('||', v.apply('-', middle, 'x'), v.apply('+', middle, 'x'))};",
            ]
        for i, (vector, block) in enumerate(zip(design.vectors, self._basis.vector_blocks, strict=True)):
            kept, gaps = (v.slice(x, block.start, vector.projection.size) for x in ("filled", "gaps"))
            doubt = (
                f"(deviations::real[])[{count + i + 1}] * {v.call('vector_norm', gaps)} * sqrt(0.5::double precision)"
            )
            steps.append(f"doubt := {doubt};")
            omitted = "0, 0"
            if vector.projection.axes is not None:
                rest = f"sqrt(greatest(squares[{i + 1}] - {v.call('vector_norm', kept)} ^ 2, 0))"
                usual = literal(vector.projection.residual)
                steps.append(f"omitted := CASE WHEN squares[{i + 1}] IS NULL THEN {usual} ELSE {_single(rest)} END;")
                angle = float(self._encoder.angles[i])
                omitted = ", ".join(_single(f"omitted * {literal(f(angle))}") for f in (math.cos, math.sin))
            steps.append(f"{vector.column} := {v.apply('||', kept, v.of(f'ARRAY[{omitted}, doubt, doubt]'))};")
        return steps

    def _body(self, cells: dict[str, tuple[str, str]]) -> str:
        """It returns no row to a snapshot that cannot see the weights."""
        v, design, basis = self._v, self._design, self._basis
        variables = {name: sql_type for name, (sql_type, _) in cells.items()}
        variables |= dict.fromkeys(("x", "inputs", "gaps", "filled", "outputs"), v.type)
        variables |= dict.fromkeys(("share", "doubt", "omitted"), "double precision")
        variables |= {"raw": _FLOATS, "squares": _FLOATS, "slots": "real[]", "slot": "integer", "hash": "bigint"}
        variables["constants"] = "record"
        steps = [
            "SELECT w.offsets, w.factors, w.limits, w.hashes INTO constants",
            f"FROM {self._table} w WHERE w.layer = {CONSTANTS};",
            "IF NOT FOUND THEN",
            "    RETURN;",
            "END IF;",
            f"SELECT * INTO {', '.join(cells)} FROM {design.name('cells')}(q);",
        ]
        incomplete = []
        if basis.continuous:
            variables["deviations"] = f"{v.type} := {v.constant([0] * len(self._encoder.doubts))}"
            coordinate = _single(f"({_tame('e')} - o) * f")
            steps += [
                "raw := scalars;",
                *(s for i, vector in enumerate(design.vectors) for s in self._reduce(i, vector)),
            ]
            steps.append(
                f"""SELECT {v.of("array_agg(z)")}, {v.of(f"array_agg({_clipped('z', 'l')})")}, {v.of("array_agg(gap)")}
    INTO filled, inputs, gaps
    FROM (SELECT CASE WHEN abs(e) < {INFINITY} THEN {coordinate} ELSE 0 END AS z,
                 CASE WHEN abs(e) < {INFINITY} THEN 0 ELSE 1 END AS gap, l
          FROM unnest(raw, constants.offsets, constants.factors, constants.limits) u(e, o, f, l) OFFSET 0) placed;"""
            )
            incomplete.append(f"{v.call('vector_norm', 'gaps')} > 0")
        if basis.labels:
            steps += self._one_hot()
            incomplete.append("array_position(hashes, NULL) IS NOT NULL")
        steps += [f"IF {' OR '.join(incomplete)} THEN", *(f"    {step}" for step in self._network()), "END IF;"]
        blocks = (
            [
                "#variable_conflict use_variable\nDECLARE",
                *(f"{name} {sql_type};" for name, sql_type in variables.items()),
            ],
            ["BEGIN", *steps, *self._sketch(), "RETURN NEXT;"],
            ["END"],
        )
        return "\n".join(map("\n    ".join, blocks))
