"""Generates a table's `solid_dist` and `solid_explain` overloads, with the model as constants.

PostgreSQL inlines each overload into the query. It works out each attribute's metric once and hands them to a
PL/pgSQL combiner, except for complete rows, whose weighted sum is written out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import FLOOR, Operand
from solid_pg.engine.attributes.packing import operands
from solid_pg.engine.attributes.vector import Vector
from solid_pg.engine.db.database import SAFE_PATH
from solid_pg.engine.db.functions import Functions, metric_helper
from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.distance import formulas
from solid_pg.engine.distance.formulas import BELOW, ONE, PLUS, TIMES, ZERO, Formula, total
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.query_sql import JsonQuery, write_weights

PUBLIC = ("solid_dist", "solid_explain")

_FLOAT = "double precision"
_MOST_ARGUMENTS = 90
# Rows with this many vector dimensions are stored out of line.
_WIDE = 400
_EXPLAINED = f"TABLE (attribute text, distance {_FLOAT}, weight {_FLOAT}, source text, contribution {_FLOAT})"

Operands = Sequence[Operand]


def _flushed(distance: str) -> str:
    """Takes off what FLOOR added, so that equal rows are at exactly 0."""
    return f"({distance}{PLUS}{literal(1e-30)}){PLUS}{literal(-1e-30)}"


def _parameters(types: dict[str, str]) -> list[str]:
    return [f"{name} {sql_type}" for name, sql_type in types.items()]


class DistanceSql:
    def __init__(self, functions: Functions, model: Model) -> None:
        self._functions = replace(functions, parallel=all(attribute.parallel for attribute in model.attributes))
        self._model = model
        self._attributes = model.attributes
        self._table = functions.relation.sql
        self._helpers = [functions.private(metric_helper(i)) for i in range(len(model.attributes))]
        whole = 1.0 if model.paper else sum(attribute.weight for attribute in model.attributes)
        self._weights = [attribute.weight / whole for attribute in model.attributes]
        self._as_array = len(model.attributes) > _MOST_ARGUMENTS
        self._variables = [f"d{i}" for i in range(len(model.attributes))]

    def write(self) -> None:
        functions = self._functions
        functions.guard(attribute.name for attribute in self._attributes)
        for position, attribute in enumerate(self._attributes):
            if attribute.needs_helper:
                attribute.write_helper(functions, metric_helper(position))
        query = JsonQuery(functions, self._attributes)
        weights = write_weights(functions, self._attributes, query.names, normalise=not self._model.paper)
        self._write_combiners()

        self._write_inlining_probe()
        t = operands(self._attributes, "(t)")
        self._write_forms(self._table, t, operands(self._attributes, "(q)"))
        self._write_forms(query.type, t, query.operands("(q)"))
        self._write_overloads(self._table, "$2", query.names, weights)
        # The text overloads take an uncast literal, which would otherwise be read as a row.
        for q_type in ("jsonb", "text"):
            self._write_overloads(q_type, query.parsed("$2::jsonb"), query.names, weights)

    def _write_inlining_probe(self) -> None:
        """A constant to the planner: false in the body of a function that it could not inline.

        That happens when an argument is a sub-select or costly. PostgreSQL then sets the body up anew for each row,
        which for a long expression costs many times more than a call to PL/pgSQL. Both ways give the same distance.
        """
        self._functions.plpgsql(
            "inlined",
            [],
            "boolean",
            """DECLARE
    stack text;
BEGIN
    GET DIAGNOSTICS stack = PG_CONTEXT;
    RETURN split_part(stack, chr(10), 2) !~ '(during startup|statement 1)$';
END""",
            f"IMMUTABLE PARALLEL SAFE SET search_path = {SAFE_PATH}",
        )

    def _write_forms(self, q_type: str, t: Operands, q: Operands) -> None:
        """The private functions on a row and one type of query."""
        functions = self._functions
        pair = {"t": self._table, "q": q_type}
        terms = f"{functions.private('terms')}({self._arguments(t, q)})"
        functions.sql("explain", _parameters(pair), f"{_FLOAT}[]", terms)
        self._write_either_way("weighted", pair | {"w": f"{_FLOAT}[]"}, self._weighted(t, q))
        if q_type != self._table or not self._wide or self._as_array or functions.relation.sharded:
            self._write_either_way("distance", pair, self._distance(t, q))
            return
        # A query that is passed whole has its vectors fetched once, not for each row, and may be a sub-select.
        cells = [Operand(f"a{i}", x.type_name) for i, x in enumerate(t)]
        spread = {x.sql: a.column.sql_type for x, a in zip(cells, self._attributes, strict=True)} | {"q": q_type}
        _, called = self._write_twins("distance", spread, self._distance(cells, q))
        functions.sql("distance", _parameters(pair), _FLOAT, f"{called}({', '.join(x.sql for x in t)}, q)")

    def _write_twins(self, name: str, parameters: dict[str, str], result: str) -> tuple[str, str]:
        """An expression as a function to inline, and as a PL/pgSQL function to call."""
        inline = self._functions.sql(f"{name}_inline", _parameters(parameters), _FLOAT, result)
        code = f"BEGIN RETURN {inline}({', '.join(parameters)}); END"
        return inline, self._functions.plpgsql(f"{name}_called", _parameters(parameters), _FLOAT, code)

    def _write_either_way(self, name: str, parameters: dict[str, str], result: str) -> None:
        inline, called = (f"{twin}({', '.join(parameters)})" for twin in self._write_twins(name, parameters, result))
        either = f"CASE WHEN {self._functions.private('inlined')}() THEN {inline} ELSE {called} END"
        self._functions.sql(name, _parameters(parameters), _FLOAT, either)

    def _write_overloads(self, q_type: str, query: str, names: str, weights: str) -> None:
        """Each uses the row once, so that it is inlined."""
        functions, count = self._functions, len(self._attributes)
        pair = _parameters({"t": self._table, "q": q_type})
        comment = "Distance between a row and a query; what either lacks is estimated."
        keys = "NULL" if q_type == self._table else "$2::jsonb"

        def weighted(given: str) -> str:
            return f"{functions.private('weighted')}($1, {query}, {weights}({given}, {keys}))"

        plain = f"{functions.private('distance')}($1, {query})" if q_type == self._table else weighted("NULL")
        functions.public("solid_dist", pair, _FLOAT, plain, comment)
        functions.public("solid_dist", [*pair, "weights jsonb"], _FLOAT, weighted("$3"), comment)
        otherwise = literal("dropped" if self._model.paper else "estimated")
        functions.public(
            "solid_explain",
            [*pair, "weights jsonb DEFAULT NULL"],
            _EXPLAINED,
            f"""SELECT name, d, w, CASE WHEN metric IS NOT NULL THEN 'measured' ELSE {otherwise} END, d * w
                FROM {functions.private("explain")}($1, {query}) e,
                     unnest({names}, e[:{count}], {weights}($3, {keys}), e[{count + 1}:]) u(name, d, w, metric)""",
            "Each attribute's share of solid_dist.",
        )

    def _metrics(self, t: Operands, q: Operands) -> list[str]:
        return [a.distance(t[i], q[i], self._helpers[i]) for i, a in enumerate(self._attributes)]

    def _has(self, row: Operands) -> list[str]:
        return [a.has(row[i], self._helpers[i]) for i, a in enumerate(self._attributes)]

    def _same_gaps(self, t: Operands, q: Operands) -> str:
        """Whether the rows lack the same attributes; may be false too if they differ in a value.

        It stops at the first difference, and tests for NULL before anything that would fetch a vector.
        """
        cheap, costly = [], []
        for a, metric, t_has, q_has in zip(
            self._attributes, self._metrics(t, q), self._has(t), self._has(q), strict=True
        ):
            if a.can_be_nan:
                equal = f"{metric} <= {literal(FLOOR)}"
                costly.append(f"CASE WHEN {equal} THEN true ELSE NOT ({t_has} OR {q_has}) END")
            else:
                cheap.append(f"{t_has} = {q_has}")
        return " AND ".join(cheap + costly)

    def _arguments(self, t: Operands, q: Operands) -> str:
        """What a combiner needs to know of two rows."""
        metrics = self._metrics(t, q)
        rows = [array(self._has(t)), array(self._has(q))] if self._model.paper else [self._same_gaps(t, q)]
        if self._as_array:
            # Subscripts are slow in an array that holds a NULL.
            metrics = [array(f"COALESCE({metric}, {literal(-1.0)})" for metric in metrics)]
        return ", ".join(rows + metrics)

    def _write_combiners(self) -> None:
        names = self._variables
        count = len(names)
        has = tuple([f"{row}_has[{i + 1}]" for i in range(count)] for row in "tq")
        schema = self._functions.relation.vector_schema
        formula = Formula(self._model, names, (has[0], has[1]), schema)
        parameters = ["t_has boolean[]", "q_has boolean[]"] if self._model.paper else ["same_gaps boolean"]
        declarations = [f"{name} {schema}.vector;" for name in formula.assignments()]
        if self._as_array:
            parameters.append(f"d {_FLOAT}[]")
            declarations += [
                f"{name} {_FLOAT} := CASE WHEN d[{i + 1}]{BELOW}{ZERO} THEN NULL ELSE d[{i + 1}] END;"
                for i, name in enumerate(names)
            ]
        else:
            parameters += [f"{name} {_FLOAT}" for name in names]
        cap = self._functions.sql(
            "cap",
            [f"d {_FLOAT}[]"],
            f"{_FLOAT}[]",
            array(attribute.capped(f"d[{i + 1}]") for i, attribute in enumerate(self._attributes)),
        )
        uncapped = "".join(f" {name} := capped[{i + 1}];" for i, name in enumerate(names))
        smallest_cap = literal(min(attribute.largest for attribute in self._attributes))
        farthest = f"GREATEST({', '.join(names)})"

        def write(name: str, extra: list[str], returns: str, result: str, constant: Callable[[str], str] = str) -> None:
            """`constant` gives the result when every term is the same."""
            steps = [
                f"IF {smallest_cap}{BELOW}{farthest} THEN",
                f"    DECLARE capped {_FLOAT}[] := {cap}({array(names)}); BEGIN{uncapped} END;",
                "END IF;",
                *(f"{vector} := {cells};" for vector, cells in formula.assignments().items()),
            ]
            if not self._model.paper:
                identical = f"same_gaps AND {farthest}{BELOW}{literal(2 * FLOOR)}"
                unrelated = f"WHEN {farthest} IS NULL THEN {constant(ONE)} " * self._has_outliers
                result = f"CASE WHEN {identical} THEN {constant(ZERO)} {unrelated}ELSE\n        {result} END"
            blocks = (["DECLARE", *declarations], ["BEGIN", *steps, f"RETURN {result};"], ["END"])
            self._functions.plpgsql(name, extra + parameters, returns, "\n".join(map("\n    ".join, blocks)))

        lines = f"\n       {PLUS}"
        terms = formula.terms()
        write("combine", [], _FLOAT, _flushed(formula.distance(self._weights)))
        weighted = total((f"w[{i + 1}]{TIMES}({term})" for i, term in enumerate(terms)), lines)
        write("combine_weighted", [f"w {_FLOAT}[]"], _FLOAT, _flushed(weighted))
        write("terms", [], f"{_FLOAT}[]", array([*map(_flushed, terms), *names]), lambda d: array([d] * count + names))

    def _on_shards(self, t: Operands, q: Operands, add_up: Callable[[Formula], str]) -> str:
        """The whole formula in one expression, since a shard does not have our functions."""
        metrics = self._metrics(t, q)
        capped = [attribute.capped(metric) for attribute, metric in zip(self._attributes, metrics, strict=True)]
        distance = _flushed(add_up(Formula(self._model, capped, (self._has(t), self._has(q)))))
        if self._model.paper:
            return distance
        agree = " AND ".join(f"({metric} IS NULL OR {metric} <= {literal(FLOOR)})" for metric in capped)
        identical = f"{self._same_gaps(t, q)} AND {agree} AND ({' OR '.join(self._has(t))})"
        unrelated = f"WHEN {' AND '.join(f'{metric} IS NULL' for metric in capped)} THEN {ONE} " * self._has_outliers
        return f"CASE WHEN {identical} THEN {ZERO} {unrelated}ELSE {distance} END"

    def _weighted(self, t: Operands, q: Operands) -> str:
        if self._functions.relation.sharded:
            return self._on_shards(t, q, lambda f: total(f"w[{i + 1}] * ({x})" for i, x in enumerate(f.terms())))
        return f"{self._functions.private('combine_weighted')}(w, {self._arguments(t, q)})"

    def _distance(self, t: Operands, q: Operands) -> str:
        if self._functions.relation.sharded:
            return self._on_shards(t, q, lambda formula: formula.distance(self._weights))
        combined = f"{self._functions.private('combine')}({self._arguments(t, q)})"
        if self._as_array or self._wide or any(attribute.needs_helper for attribute in self._attributes):
            return combined
        # Constants that sum to less than 1 cannot overflow. A sum that is NULL, NaN or huge goes to the combiner.
        constants = [
            weight / attribute.scale for weight, attribute in zip(self._weights, self._attributes, strict=True)
        ]
        unit = 2 * sum(constants)
        huge = literal(limits.LARGEST_DISTANCE * min(weight for weight in self._weights if weight) / unit)
        terms = (formulas.times(metric, c / unit) for metric, c in zip(self._metrics(t, q), constants, strict=True))
        complete = _flushed(f"(NULLIF(LEAST({total(terms)}, {huge}), {huge}) * {literal(unit)})")
        # Testing the query too pays only where it saves measuring vectors twice.
        tested = (t, q) if any(isinstance(attribute, Vector) for attribute in self._attributes) else (t,)
        whole = " AND ".join(f"num_nulls({', '.join(x.sql for x in row)}) = 0" for row in tested)
        return f"COALESCE(CASE WHEN {whole} THEN {complete} END, {combined})"

    @property
    def _has_outliers(self) -> bool:
        """If so, the terms alone would put rows that share nothing nearer than 1."""
        return any(attribute.typical < 1 for attribute in self._attributes)

    @property
    def _wide(self) -> bool:
        return sum(attribute.width for attribute in self._attributes) >= _WIDE
