"""Generates a table's `solid_dist` and `solid_explain` overloads, with the model as constants.

PostgreSQL inlines each overload into the query, where it measures each attribute once and calls the combiner.
"""

from collections.abc import Callable
from dataclasses import replace

from solid_pg.engine.attributes.packing import operands
from solid_pg.engine.db.database import SAFE_PATH, value
from solid_pg.engine.db.functions import TAG_LENGTH, Functions, metric_helper
from solid_pg.engine.db.quoting import array, ident, literal
from solid_pg.engine.distance.arithmetic import FLOAT, capped
from solid_pg.engine.distance.default_formula import DefaultFormula
from solid_pg.engine.distance.formula import Formula, Pair
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.paper_formula import PaperFormula
from solid_pg.engine.distance.query_sql import PlannedQuery, write_weights
from solid_pg.errors import DEPENDENTS_EXIST, SolidError

PUBLIC = ("solid_dist", "solid_explain")

_FORMULAS: dict[str, Callable[[Model], Formula]] = {"default": DefaultFormula, "paper": PaperFormula}
# Rows with this many vector dimensions are stored out of line. A function takes 100 arguments.
_WIDE, _MOST_COLUMNS = 400, 97
_EXPLAINED = f"TABLE (attribute text, distance {FLOAT}, weight {FLOAT}, source text, contribution {FLOAT})"

# An index, a partition key or a generated column that calls one of the table's overloads.
_STORED_RESULTS = """
SELECT pg_describe_object(classid, objid, objsubid) FROM pg_class c
JOIN pg_proc p ON proargtypes[0] = reltype AND proname = 'solid_dist' AND pronamespace = $2::regnamespace
JOIN pg_depend ON (refclassid, refobjid) = (p.tableoid, p.oid)
WHERE c.oid = $1::oid AND (classid = c.tableoid OR EXISTS (
    SELECT FROM pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE (d.tableoid, d.oid) = (classid, objid) AND attgenerated <> ''))
"""
# The prefix of the model before the present one, unless a query that began in its time may still be running.
_RETIRED = """
WITH model AS (
    SELECT regexp_replace(proname, '_distance$', '') AS prefix, p.xmin AS made, EXISTS (
        SELECT FROM pg_depend JOIN pg_proc overload ON overload.oid = objid AND overload.proname = 'solid_dist'
        WHERE (classid, refclassid, refobjid) = (p.tableoid, p.tableoid, p.oid)) AS present
    FROM pg_proc p WHERE pronamespace = $1::regnamespace AND proname ^@ $2 AND proname ~ '_distance$'
)
SELECT prefix FROM model GROUP BY prefix
HAVING NOT bool_or(present) AND to_regproc($1 || '.' || prefix || '_combine') IS NOT NULL AND NOT EXISTS (
    SELECT FROM model, pg_stat_activity
    WHERE present AND datname = current_database() AND pid <> pg_backend_pid() AND age(backend_xmin) >= age(made)
      AND backend_type IS DISTINCT FROM 'autovacuum worker')
"""


def _parameters(types: dict[str, str]) -> list[str]:
    return [f"{name} {sql_type}" for name, sql_type in types.items()]


class DistanceSql:
    def __init__(self, functions: Functions, model: Model) -> None:
        self._functions = replace(functions, parallel=all(attribute.parallel for attribute in model.attributes))
        self._attributes = model.attributes
        self._formula = _FORMULAS[model.settings.method](model)
        self._table = functions.relation.sql
        # A refit changes the distance, so it is not IMMUTABLE, and PostgreSQL refuses to store it in an index.
        self._stable = f"STABLE PARALLEL {'SAFE' if self._functions.parallel else 'UNSAFE'}"

    def write(self) -> None:
        self._refuse_stored_results()
        functions, attributes, formula = self._functions, self._attributes, self._formula
        retired = value(functions.db, _RETIRED, ident(functions.private_schema), functions.prefix[:TAG_LENGTH])
        functions = self._functions = replace(functions, retired=retired)

        functions.guard(attribute.name for attribute in attributes)
        for position, attribute in enumerate(attributes):
            if attribute.needs_helper:
                attribute.write_helper(functions, metric_helper(position))
        query = PlannedQuery(functions, attributes)
        weights = write_weights(functions, attributes, query.names, normalise=formula.normalised)
        parameters = _parameters({"w": f"{FLOAT}[]"} | formula.parameters)
        functions.plpgsql("combine", parameters, FLOAT, formula.combiner(), self._stable)
        self._write_inlining_probe()

        helpers = [functions.private(metric_helper(i)) for i in range(len(attributes))]
        rows = Pair(attributes, helpers, operands(attributes, "(t)"), operands(attributes, "(q)"))
        distance = self._write_row_distance(rows)
        self._write_overloads(self._table, *(f"{distance}($1, $2, {w})" for w in ("NULL", f"{weights}($3, NULL)")))
        self._write_explain(self._table, rows, f"unnest({query.names}, {weights}($3, NULL))")

        json = replace(rows, q=query.operands("(q)"), named=query.named("(q)"))
        self._write_distance({"t": self._table, "q": query.type}, self._distance(json, "(q).weights"))
        parsed = replace(rows, q=query.operands("parsed"), named=query.named("parsed"))
        # The text overloads take an uncast literal, which would otherwise be read as a row.
        for q_type in ("jsonb", "text"):
            plain, weighted = (query.parsed("$2::jsonb", given) for given in ("NULL", "$3"))
            self._write_overloads(q_type, f"{distance}($1, {plain})", f"{distance}($1, {weighted})")
            named_weights = f"unnest({query.names}, {weights}($3, $2::jsonb))"
            self._write_explain(q_type, parsed, named_weights, f"{weighted} parsed,", "WHERE parsed.named[position]")

    def _refuse_stored_results(self) -> None:
        """PostgreSQL judges an expression after inlining, and so allows these where the formula suits a shard."""
        functions = self._functions
        stored = value(functions.db, _STORED_RESULTS, str(functions.relation.oid), ident(functions.public_schema))
        if stored:
            raise SolidError(
                f"{stored} stores results of solid_dist, which change with the model of {functions.relation.label}",
                "Drop it first. To speed up searches, use solid_create_index.",
                DEPENDENTS_EXIST,
            )

    def _write_inlining_probe(self) -> None:
        """A constant to the planner: false in the body of a function that it could not inline.

        That happens when an argument is a sub-select or costly. PostgreSQL then sets the body up anew for each row,
        which for a long expression costs many times more than a call to PL/pgSQL. Both ways give the same distance.
        """
        prefix = self._functions.prefix
        self._functions.plpgsql(
            "inlined",
            [],
            "boolean",
            f"""DECLARE
    stack text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    -- The overload of solid_dist is inlined. So is our caller if its line says the same, in whatever language.
    RETURN replace(split_part(stack, chr(10), 2), {literal(f"{prefix}_distance")}, 'solid_dist')
           = split_part(stack, chr(10), 3)
        OR stack ~ {literal(f"{prefix}_[a-z]+_compiled")};
END""",
            f"IMMUTABLE PARALLEL SAFE SET search_path = {SAFE_PATH}",
        )

    def _distance(self, pair: Pair, w: str) -> str:
        """`w` is an array of every attribute's weight, or NULL for the fitted weights."""
        formula = self._formula
        if self._functions.relation.sharded:
            weights = [f"COALESCE({w}[{i + 1}], {literal(weight)})" for i, weight in enumerate(formula.weights)]
            return formula.written_out(pair, weights)
        combined = f"{self._functions.private('combine')}({w}, {', '.join(formula.arguments(pair))})"
        shortcut = formula.shortcut(pair, w)
        return f"COALESCE({shortcut}, {combined})" if shortcut else combined

    def _write_distance(self, parameters: dict[str, str], result: str, name: str = "distance") -> str:
        """An SQL function to inline. Where it is not, it calls a PL/pgSQL function, into which it is inlined."""
        functions, arguments = self._functions, ", ".join(parameters)
        code = f"BEGIN\n    RETURN {functions.private(name)}({arguments});\nEND"
        compiled = functions.plpgsql(f"{name}_compiled", _parameters(parameters), FLOAT, code, self._stable)
        either = f"CASE WHEN {functions.private('inlined')}() THEN {result} ELSE {compiled}({arguments}) END"
        return functions.sql(name, _parameters(parameters), FLOAT, either, self._stable)

    def _write_row_distance(self, pair: Pair) -> str:
        parameters = {"t": self._table, "q": self._table, "w": f"{FLOAT}[]"}
        wide = sum(attribute.width for attribute in self._attributes) >= _WIDE
        if not wide or len(self._attributes) > _MOST_COLUMNS or self._functions.relation.sharded:
            return self._write_distance(parameters, self._distance(pair, "w"))
        # A query that is passed whole has its vectors fetched once, not for each row, and may be a sub-select.
        cells = [replace(x, sql=f"a{i}") for i, x in enumerate(pair.t)]
        columns = {x.sql: a.column.sql_type for x, a in zip(cells, self._attributes, strict=True)}
        by_columns = columns | {"q": self._table, "w": f"{FLOAT}[]"}
        self._write_distance(by_columns, self._distance(replace(pair, t=cells), "w"), "wide")
        call = f"{self._functions.private('wide_compiled')}({', '.join(x.sql for x in pair.t)}, q, w)"
        return self._functions.sql("distance", _parameters(parameters), FLOAT, call, self._stable)

    def _write_overloads(self, q_type: str, plain: str, weighted: str) -> None:
        """Each uses every argument once, so that it is inlined."""
        pair = _parameters({"t": self._table, "q": q_type})
        comment = "Distance between a row and a query; what either lacks is estimated."
        self._functions.public("solid_dist", pair, FLOAT, plain, comment, self._stable)
        self._functions.public("solid_dist", [*pair, "weights jsonb"], FLOAT, weighted, comment, self._stable)

    def _write_explain(self, q_type: str, pair: Pair, weights: str, source: str = "", condition: str = "") -> None:
        """An attribute's distance is what the combiner gives when it has all the weight."""
        formula, count = self._formula, len(self._attributes)
        shared = array(f"{capped(a, d)} IS NOT NULL" for a, d in zip(self._attributes, pair.metrics, strict=True))
        inputs = ", ".join(f"pair.{name}" for name in formula.parameters)
        alone = f"array_fill(0, ARRAY[position::integer - 1]) || 1 || array_fill(0, ARRAY[{count} - position::integer])"
        self._functions.public(
            "solid_explain",
            [f"t {self._table}", f"q {q_type}", "weights jsonb DEFAULT NULL"],
            _EXPLAINED,
            f"""SELECT name, d, w, CASE WHEN shared[position] THEN 'measured' ELSE {literal(formula.unshared)} END,
                       d * w
                FROM {source}
                     LATERAL (SELECT {shared}, {", ".join(formula.arguments(pair))} OFFSET 0)
                         pair(shared, {", ".join(formula.parameters)}),
                     {weights} WITH ORDINALITY u(name, w, position),
                     {self._functions.private("combine")}(({alone})::{FLOAT}[], {inputs}) d
                {condition}""",
            "Each attribute's share of solid_dist.",
            self._stable,
        )
