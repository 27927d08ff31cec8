"""The distance of a row from the query, as pieces of SQL for `statements.py`.

A statement is written from the same text in two forms: with the search function's variables, for a plan that is kept,
and with parameters, to be planned for one query. Under a filter it runs with the caller's schemas behind pg_catalog, so
it names no type but keywords, gives built-in operators their exact types, and qualifies whatever is polymorphic.
"""

from collections.abc import Sequence

from solid_pg.engine.db.quoting import literal
from solid_pg.engine.distance.arithmetic import FLOAT, ONE, PLUS, ZERO
from solid_pg.engine.index.design import Design, VectorPart
from solid_pg.engine.index.vectors import Vectors
from solid_pg.engine.index.weights_table import POSITION_BITS
from solid_pg.methods.index.sketch import MATCH_MARGIN, vector_factor

FILTERED = "/* filtered rows */"
"""Stands for a sub-query of the keys that pass the filter."""


def write_matched(design: Design) -> None:
    """A function for the cost of the rare labels that two rows share. A sub-query would rule out a parallel scan."""
    place = f"(label OPERATOR(pg_catalog.&) {POSITION_BITS})::integer{PLUS}1"
    design.functions.plpgsql(
        "matched",
        ["own bigint[]", "other bigint[]", f"mismatches {FLOAT}[]"],
        FLOAT,
        f"""DECLARE
    label bigint;
    total {FLOAT} := 0;
BEGIN
    FOREACH label IN ARRAY own LOOP
        IF label OPERATOR(pg_catalog.=) ANY (other) THEN
            total := total{PLUS}mismatches[{place}];
        END IF;
    END LOOP;
    RETURN total;
END""",
        "IMMUTABLE PARALLEL SAFE COST 1",  # Few rows get as far as the call.
    )


class RankingSql:
    """`variables` maps each of the search function's variables to its SQL: itself, or if `planned` a parameter."""

    def __init__(self, design: Design, names: Sequence[str], *, planned: bool = False, filtered: bool = False) -> None:
        self.design = design
        self.variables = {name: f"${i}" if planned else name for i, name in enumerate(names, 1)}
        self._planned, self._filtered = planned, filtered
        self._v = Vectors(design.pgvector)
        self.keys = design.key_list("s")

    def _simplified(self, term: str, condition: str, simpler: str = ZERO) -> str:
        """`term`, which equals `simpler` if the query meets a condition. Only the planner tests that for free."""
        return f"CASE WHEN {condition} THEN {simpler} ELSE {term} END" if self._planned else term

    def _weighted(self, position: int, distance: str) -> str:
        weight = f"{self.variables['w']}[{position + 1}]"
        return self._simplified(f"{weight} * {distance}", f"{weight} = {ZERO}")

    def _is_zero(self, vector: str) -> str:
        return f"{self._v.call('vector_norm', self.variables[vector])} = {ZERO}"

    def _vector(self, vector: VectorPart, form: str = "query") -> str:
        row, query = f"s.{vector.column}", self.variables[f"{form}_{vector.column}"]
        if vector.attribute.space_metric == "cosine":
            return self._v.call("vector_l2_squared_distance", row, query)
        basis = self.design.coder.encoder.basis
        factor = vector_factor(basis, basis.vectors[self.design.vectors.index(vector)])
        return self._v.apply("<->", row, query) + f" * {literal(factor)}" * (factor != 1)

    def _numbers(self) -> str:
        design, x, v = self.design, self.variables, self._v

        def differences(row: str) -> str:
            straight, crossed = (v.apply("<+>", row, x[query]) for query in ("own_numbers", "swapped_numbers"))
            no_gaps = v.apply("=", x["own_numbers"], x["swapped_numbers"])
            return self._simplified(f"({straight} + {crossed})", no_gaps, f"{straight} * {literal(2.0)}")

        even = f"{differences('s.numbers')} * {literal(design.weights[design.numbers[0]] / 4)}"
        weighted = f"{differences(v.apply('*', 's.numbers', x['number_weights']))} * {literal(0.25)}"
        return f"""CASE WHEN {x["number_weights"]} IS NULL THEN {even}
                    ELSE {self._simplified(weighted, self._is_zero("number_weights"))} END"""

    def _labels(self) -> str:
        x = self.variables
        differing = self._v.call("inner_product", "s.labels", x["label_costs"])
        matched = f"{self.design.name('matched')}({x['own_rare']}, s.rare, {x['mismatches']}) * {literal(MATCH_MARGIN)}"
        term = f"CASE WHEN {self.shares_rare} THEN greatest({differing} - {matched}, 0) ELSE {differing} END"
        return self._simplified(term, self._is_zero("label_costs"))

    def _settled(self) -> str:
        """The weighted distances that the sketches define."""
        design = self.design
        terms = [self._numbers()] if design.numbers else []
        terms += [self._weighted(part.position, self._vector(part)) for part in design.vectors if not part.measured]
        terms += [self._labels()] if design.labels else []
        return " + ".join(terms) or ZERO

    @property
    def shares_rare(self) -> str:
        return f"s.rare OPERATOR(pg_catalog.&&) {self.variables['own_rare']}"

    @property
    def identical(self) -> str:
        return f"s.digest = {self.variables['identity']}"

    def _rounded(self, distance: str) -> str:
        """Single precision, so that a distance survives the way through a client into `after`."""
        tiny = literal(1e-30)
        return (
            f"({distance} + {tiny} - {tiny})::real"
            if self.design.vectors or self.design.measured
            else f"({distance})::real"
        )

    def rough(self, form: str) -> str:
        """The distance by the sketches alone: an estimate in the form "query", a lower bound in the form "bound"."""
        vectors = [v for v in self.design.vectors if v.measured and (v.bounded or form == "query")]
        total = " + ".join([self._settled(), *(self._weighted(v.position, self._vector(v, form)) for v in vectors)])
        return f"CASE WHEN {self.identical} THEN 0 ELSE {total} END"

    def columns(self) -> str:
        """Of a row of the side table: its distance, or what `measured` needs to find that."""
        design = self.design
        if not design.measured:
            return f"{self.keys}, {self._rounded(self.rough('query'))} AS distance"
        estimates = "".join(f", {self._vector(v)} AS estimate{v.position}" for v in design.vectors if v.measured)
        return f"{self.keys}, {self.identical} AS identical, {self._settled()} AS settled{estimates}"

    def _estimated(self) -> str:
        """The weighted distances of all attributes that have a sketch, from `columns`."""
        vectors = (self._weighted(v.position, f"s.estimate{v.position}") for v in self.design.vectors if v.measured)
        return " + ".join(["s.settled", *vectors])

    def measured(self, rows: str, more: str = "", *, few: bool = True) -> str:
        """The keys and distances of `rows`, which have `columns`. If they are `few`, each is looked up by its key."""
        design, x = self.design, self.variables
        terms = ["s.settled"]
        for position in design.measured:
            estimate = f"s.estimate{position}"
            if position in design.packing.customs:
                # As in solid_dist, the other attributes stand in, as far as their compatibility factors go.
                others = f"({self._estimated()}) / NULLIF({x['sketched_weight']}, {ZERO})"
                factors = literal(float(design.settings.stand_ins[position]))
                estimate = f"({ONE} + {factors} * COALESCE({others}, {ONE})) / ({ONE} + {factors})"
            terms.append(self._weighted(position, f"COALESCE(t.measured{position}, {estimate})"))
        identical = " AND ".join(["s.identical", *(f"t.same{position}" for position in design.opaque)])
        distance = self._rounded(f"CASE WHEN {identical} THEN 0 ELSE {' + '.join(terms)} END")
        row = f"{design.name('measure')}({x['q']}, {self.keys})"
        return f"""SELECT {self.keys}, {distance} AS distance{more}
            FROM ({rows}) s, {f"LATERAL (SELECT * FROM {row} OFFSET 0)" if few else row} t"""

    def best(self, rows: str, most: str, condition: str = "true") -> str:
        """Those of `rows` that are worth measuring, each with its `rank` by the sketches alone."""
        rough = f"CASE WHEN s.identical THEN 0 ELSE {self._estimated()} END"
        return f"""SELECT s.*, pg_catalog.row_number() OVER () AS rank
            FROM (SELECT * FROM (SELECT s.*, {rough} AS rough FROM ({rows}) s) s
                  WHERE {condition} ORDER BY s.rough, {self.keys} LIMIT {most}) s"""

    def passes(self, *, few: bool) -> str:
        """Whether the row of sketch `s` passes the filter. A truncated partition leaves sketches without rows."""
        design, fence = self.design, " OFFSET 0" * few
        if self._filtered:
            same = design.same_key("t.{}".format, "s.{}".format)
            return f"EXISTS (SELECT FROM {FILTERED} t({', '.join(design.keys)}) WHERE {same}{fence})"
        if design.relation.kind == "p":
            return f"EXISTS (SELECT FROM {design.name('measure')}({self.variables['q']}, {self.keys}){fence})"
        return "true"

    def later(self, distance: str = "s.distance") -> str:
        """Whether a row comes after the last of the page before."""
        x, later = self.variables, "false"
        for key, equal in reversed(list(zip(self.design.keys, self.design.key.operators, strict=True))):
            last = x[f"last_{key}"]
            later = f"(s.{key} {equal.replace('.=)', '.>)')} {last} OR s.{key} {equal} {last} AND {later})"
        last = x["last_distance"]
        return f"({last} IS NULL OR {distance} > {last} OR {distance} = {last} AND {later})"
