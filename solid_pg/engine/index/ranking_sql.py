"""The two statements that answer a search: one round on a graph, and the scan of the sketches.

Each is written twice from the same text: with the search function's variables, and with parameters and a place for
the caller's filter. Under a filter it runs with the caller's schemas behind pg_catalog, so it names no type but
keywords, gives built-in operators their exact types, and qualifies whatever is polymorphic.
"""

from collections.abc import Mapping

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import FLOOR, Operand
from solid_pg.engine.db.functions import metric_helper
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.engine.distance.query_sql import JsonQuery
from solid_pg.engine.index.design import Design, Graph, VectorPart
from solid_pg.engine.index.encoder_sql import POSITION_BITS
from solid_pg.engine.index.vectors import Vectors
from solid_pg.methods.index.sketch import vector_factor

FILTERED = "/* filtered rows */"
"""Stands for a sub-query of the keys that pass the filter."""
_FLOAT = "double precision"
_ZERO, _ONE = literal(0.0), literal(1.0)
# If candidates came in no useful order, the answers would lie on average half way through those after the first
# places. A round is accepted if they lie within a quarter. Where misses thin out exponentially, that is a recall of 0.97.
_DEPTH = 0.25


def write_measure(design: Design, query: JsonQuery) -> None:
    """A bound function from a key to its row's scaled distances in `design.measured`, each NULL if not shared."""
    functions, values = design.functions, query.operands("($1)")
    results = {"stored": ("boolean", "true")}
    for position in design.measured:
        attribute, helper = design.attributes[position], functions.private(metric_helper(position))
        if attribute.needs_helper:
            attribute.write_helper(functions, metric_helper(position))
        row = Operand(f"t.{ident(attribute.name)}", attribute.column.type_name)
        cap = literal(attribute.largest)
        # LEAST turns NULL and NaN into the cap, so the metric is called only once.
        distance = f"NULLIF(LEAST({attribute.distance(row, values[position], helper)}, {cap}), {cap})"
        results[f"measured{position}"] = _FLOAT, f"{distance} / {literal(attribute.scale)}"
        if position in design.opaque:
            neither = f"NOT ({attribute.has(row, helper)} OR {attribute.has(values[position], helper)})"
            results[f"same{position}"] = "boolean", f"COALESCE({distance} <= {literal(2 * FLOOR)}, {neither})"
    keys = [f"{key} {column.sql_type}" for key, column in zip(design.keys, design.key.columns, strict=True)]
    found = design.same_key(design.key_of("t"), lambda key: f"${design.keys.index(key) + 2}")
    design.write_query(
        "measure",
        [f"q {query.type}", *keys],
        ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in results.items()),
        f"SELECT {', '.join(sql for _, sql in results.values())} FROM {design.relation.sql} t WHERE {found}",
        "STABLE PARALLEL " + ("SAFE" if all(attribute.parallel for attribute in design.attributes) else "UNSAFE"),
    )


class RankingSql:
    """`variables` maps the name of each variable of the search function to the SQL that stands for it."""

    def __init__(self, design: Design, variables: Mapping[str, str], *, filtered: bool) -> None:
        self._design = design
        self._x = variables
        self._filtered = filtered
        self._v = Vectors(design.pgvector)
        self._keys = design.key_list("s")

    def _weighted(self, position: int, distance: str) -> str:
        return f"{self._x['w']}[{position + 1}] * {distance}"

    def _vector(self, vector: VectorPart, form: str = "query") -> str:
        row, query = f"s.{vector.column}", self._x[f"{form}_{vector.column}"]
        if vector.attribute.space_metric == "cosine":
            return self._v.call("vector_l2_squared_distance", row, query)
        basis = self._design.coder.encoder.basis
        factor = vector_factor(basis, basis.vectors[self._design.vectors.index(vector)])
        return self._v.apply("<->", row, query) + f" * {literal(factor)}" * (factor != 1)

    def _settled(self) -> str:
        """The weighted distances that the sketches define."""
        design, x, v, terms = self._design, self._x, self._v, []
        if design.numbers:
            plain, weighted = (
                " + ".join(v.apply("<+>", row, x[query]) for query in ("own_numbers", "swapped_numbers"))
                for row in ("s.numbers", v.apply("*", "s.numbers", x["number_weights"]))
            )
            terms.append(
                f"CASE WHEN {x['number_weights']} IS NULL THEN {plain} ELSE {weighted} END * {x['number_factor']}"
            )
        terms += [
            self._weighted(vector.position, self._vector(vector)) for vector in design.vectors if not vector.measured
        ]
        if design.labels:
            differing = v.call("inner_product", "s.labels", x["label_costs"])
            # A little more is taken off than single precision can have added, so that a match is at exactly 0.
            matched = f"""(SELECT pg_catalog.sum({x["mismatches"]}[(h & {POSITION_BITS}::bigint)::integer + 1])
                           FROM pg_catalog.unnest({x["own_rare"]}) h WHERE h = ANY (s.rare)) * {literal(1 + 3e-7)}"""
            terms.append(
                f"CASE WHEN {self._shares_rare} THEN greatest({differing} - {matched}, 0) ELSE {differing} END"
            )
        return " + ".join(terms) or _ZERO

    @property
    def _shares_rare(self) -> str:
        return f"s.rare OPERATOR(pg_catalog.&&) {self._x['own_rare']}"

    @property
    def _identical(self) -> str:
        return f"s.digest = {self._x['identity']}"

    def _rounded(self, distance: str) -> str:
        """Single precision, so that a distance survives the way through a client into `after`."""
        tiny = literal(1e-30)
        return (
            f"({distance} + {tiny} - {tiny})::real"
            if self._design.vectors or self._design.measured
            else f"({distance})::real"
        )

    def _rough(self, form: str) -> str:
        """The distance by the sketches alone: an estimate in the form "query", a lower bound in the form "bound"."""
        vectors = [v for v in self._design.vectors if v.measured and (v.bounded or form == "query")]
        total = " + ".join([self._settled(), *(self._weighted(v.position, self._vector(v, form)) for v in vectors)])
        return f"CASE WHEN {self._identical} THEN 0 ELSE {total} END"

    def _columns(self) -> str:
        """Of a row of the side table: its distance, or what `_measured` needs to find that."""
        design = self._design
        if not design.measured:
            return f"{self._keys}, {self._rounded(self._rough('query'))} AS distance"
        estimates = "".join(f", {self._vector(v)} AS estimate{v.position}" for v in design.vectors if v.measured)
        return f"{self._keys}, {self._identical} AS identical, {self._settled()} AS settled{estimates}"

    def _estimated(self) -> str:
        """The weighted distances of all attributes that have a sketch, from `_columns`."""
        vectors = (self._weighted(v.position, f"s.estimate{v.position}") for v in self._design.vectors if v.measured)
        return " + ".join(["s.settled", *vectors])

    def _measured(self, rows: str, more: str = "", *, few: bool = True) -> str:
        """The keys and distances of `rows`, which have `_columns`. If they are `few`, each is looked up by its key."""
        design, x = self._design, self._x
        terms = ["s.settled"]
        for position in design.measured:
            estimate = f"s.estimate{position}"
            if position in design.packing.customs:
                # As in solid_dist, the other attributes stand in, as far as their compatibility factors go.
                others = f"({self._estimated()}) / NULLIF({x['sketched_weight']}, {_ZERO})"
                factors = literal(float(design.settings.stand_ins[position]))
                estimate = f"({_ONE} + {factors} * COALESCE({others}, {_ONE})) / ({_ONE} + {factors})"
            terms.append(self._weighted(position, f"COALESCE(t.measured{position}, {estimate})"))
        identical = " AND ".join(["s.identical", *(f"t.same{position}" for position in design.opaque)])
        distance = self._rounded(f"CASE WHEN {identical} THEN 0 ELSE {' + '.join(terms)} END")
        row = f"{design.name('measure')}({x['q']}, {self._keys})"
        return f"""SELECT {self._keys}, {distance} AS distance{more}
            FROM ({rows}) s, {f"LATERAL (SELECT * FROM {row} OFFSET 0)" if few else row} t"""

    def _best(self, rows: str, condition: str = "true", *, limited: bool = True) -> str:
        """Those of `rows` that are worth measuring, each with its `rank` by the sketches alone."""
        rough = f"CASE WHEN s.identical THEN 0 ELSE {self._estimated()} END"
        limit = f" LIMIT {self._x['to_measure']}" * limited
        return f"""SELECT s.*, pg_catalog.row_number() OVER () AS rank
            FROM (SELECT * FROM (SELECT s.*, {rough} AS rough FROM ({rows}) s) s
                  WHERE {condition} ORDER BY s.rough, {self._keys}{limit}) s"""

    def _passes(self, *, few: bool) -> str:
        """Whether the row of sketch `s` passes the filter. A truncated partition leaves sketches without rows."""
        design, fence = self._design, " OFFSET 0" * few
        if self._filtered:
            same = design.same_key("t.{}".format, "s.{}".format)
            return f"EXISTS (SELECT FROM {FILTERED} t({', '.join(design.keys)}) WHERE {same}{fence})"
        if design.relation.kind == "p":
            return f"EXISTS (SELECT FROM {design.name('measure')}({self._x['q']}, {self._keys}){fence})"
        return "true"

    def _later(self, distance: str = "s.distance") -> str:
        """Whether a row comes after the last of the page before."""
        x, later = self._x, "false"
        for key, equal in reversed(list(zip(self._design.keys, self._design.key.operators, strict=True))):
            last = x[f"last_{key}"]
            later = f"(s.{key} {equal.replace('.=)', '.>)')} {last} OR s.{key} {equal} {last} AND {later})"
        last = x["last_distance"]
        return f"({last} IS NULL OR {distance} > {last} OR {distance} = {last} AND {later})"

    def graph(self, graph: Graph) -> str:
        """The answers among the `n` nearest codes; no rows unless they can be trusted.

        Identical rows, and rows that share a rare label, have their own indexes, because the graph can miss them.
        """
        design, x = self._design, self._x
        side, columns, passes = design.side, self._columns(), self._passes(few=True)
        nearness = self._v.apply(
            {"l1": "<+>", "l2": "<->"}[graph.metric], f"s.{graph.column}", x[f"probe_{graph.column}"]
        )
        indexed = self._identical + (f" OR {self._shares_rare}" if design.labels else "")
        fields = [*design.keys, "distance"]
        if design.measured:
            fields = [
                *design.keys,
                "identical",
                "settled",
                *(f"estimate{v.position}" for v in design.vectors if v.measured),
            ]
        identical = f"SELECT {columns}, NULL::bigint FROM {side} s WHERE {self._identical} AND {passes}"
        if not design.opaque:
            identical = f"({identical} AND {self._later('0::real')} ORDER BY {self._keys} LIMIT greatest({x['wanted']}, {x['checked']}))"
        pool = f"""SELECT {", ".join(f"s.{field}" for field in fields)}, s.place FROM candidates s WHERE s.indexed IS NOT TRUE
            UNION ALL {identical}"""
        if design.labels:
            pool += f"""
            UNION ALL SELECT {columns}, NULL FROM {side} s
            WHERE {x["own_rare"]} IS NOT NULL AND {self._shares_rare} AND ({self._identical}) IS NOT TRUE AND {passes}"""
        trusted = [self._early("place", "(SELECT pg_catalog.count(*) FROM candidates)")]
        trusted.append(
            f"(SELECT pg_catalog.count(*) FROM candidates) >= {x['fewest']}::bigint AND s.farthest <= {x['reach']}"
        )
        statistics = {"answers": "count(*)", "farthest": "max(s.distance)"}
        statistics |= {"places": "count(s.place)", "mean_place": f"avg(s.place::{_FLOAT})"}
        if design.measured:
            limited = not design.opaque and not graph.alone
            pool = self._measured(self._best(pool, limited=limited), ", s.place, s.rank")
            if limited:
                statistics |= {"ranks": "count(*)", "mean_rank": f"avg(s.rank::{_FLOAT})"}
                trusted.append(self._early("rank", f"{x['to_measure']}::bigint"))
        return f"""WITH candidates AS MATERIALIZED (
            SELECT s.*, pg_catalog.row_number() OVER () AS place
            FROM (SELECT {columns}, {indexed} AS indexed FROM {side} s
                  WHERE s.digest IS NOT NULL ORDER BY {nearness} LIMIT {x["n"]}) s
            WHERE {passes})
        SELECT {self._keys}, s.distance::{_FLOAT}
        FROM (SELECT s.*, {", ".join(f"pg_catalog.{f} OVER () AS {name}" for name, f in statistics.items())}
              FROM (SELECT * FROM ({pool} OFFSET 0) s WHERE {self._later()}
                    ORDER BY greatest(s.distance, {x["within"]}) FETCH FIRST ({x["checked"]}) ROWS WITH TIES) s) s
        WHERE s.answers >= {x["checked"]}::bigint
          AND ({x["trusting"]} OR s.farthest <= {x["only_identical"]} OR {" AND ".join(trusted)})
        ORDER BY s.distance, {self._keys} LIMIT {x["wanted"]}"""

    @staticmethod
    def _early(place: str, total: str) -> str:
        """Whether the answers came early among `total` rows, so that later ones are unlikely to matter."""
        answers = f"s.answers::{_FLOAT}"
        allowed = f"({answers} + {_ONE}) * {literal(0.5)} + ({total}::{_FLOAT} - {answers}) * {literal(_DEPTH)}"
        return f"COALESCE(s.mean_{place} <= {allowed}, true) AND 3 * s.{place}s <= 2 * {total}"

    def scan(self) -> str:
        """The exact answers. Only a row whose lower bound is near enough is measured."""
        design, x = self._design, self._x
        rows = f"SELECT {self._columns()} FROM {design.side} s WHERE s.digest IS NOT NULL AND {self._passes(few=False)}"
        if design.measured:
            first = self._measured(self._best(rows, f"{x['last_distance']} IS NULL OR s.rough >= {x['last_distance']}"))
            last = f"SELECT s.distance FROM ({first} OFFSET 0) s WHERE {self._later()} ORDER BY 1 OFFSET {x['wanted']} - 1 LIMIT 1"
            farthest = f"(SELECT LEAST(({last}), {x['within']}, {literal(limits.LARGEST_DISTANCE)}) * {literal(1.0001)} + {x['slack']})"
            rows = self._measured(f"{rows} AND {self._rough('bound')} <= {farthest}", few=not design.opaque)
        return f"""SELECT {self._keys}, s.distance::{_FLOAT} FROM ({rows}) s
        WHERE {self._later()} AND ({x["within"]} IS NULL OR s.distance <= {x["within"]})
        ORDER BY s.distance, {self._keys} LIMIT {x["wanted"]}"""
