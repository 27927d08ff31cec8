"""Generates a table's `solid_dist` and `solid_explain` overloads, with the model as constants.

PostgreSQL inlines each overload into the query. It works out each attribute's metric once and hands them to a
PL/pgSQL combiner, except for complete rows, whose weighted sum is written out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from solid_pg.engine import formulas, limits
from solid_pg.engine.attributes import FLOOR, Operand
from solid_pg.engine.formulas import BELOW, PLUS, TIMES, ZERO, Formula, total
from solid_pg.engine.functions import Functions
from solid_pg.engine.model import Model
from solid_pg.engine.packing import operands
from solid_pg.engine.query_sql import (
    JsonQuery,
    comparisons,
    write_array_metric,
    write_custom_metric,
    write_weights,
)
from solid_pg.engine.quoting import array, literal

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


class DistanceSql:
    def __init__(self, functions: Functions, model: Model) -> None:
        self._functions = replace(functions, parallel=all(attribute.parallel for attribute in model.attributes))
        self._model = model
        self._attributes = model.attributes
        self._table = functions.relation.sql
        self._comparisons = comparisons(functions, model.attributes)
        whole = 1.0 if model.paper else sum(attribute.weight for attribute in model.attributes)
        self._weights = [attribute.weight / whole for attribute in model.attributes]
        self._as_array = len(model.attributes) > _MOST_ARGUMENTS
        self._variables = [f"d{i}" for i in range(len(model.attributes))]

    def write(self) -> None:
        functions = self._functions
        functions.guard(attribute.name for attribute in self._attributes)
        for position, comparison in enumerate(self._comparisons):
            if comparison.attribute.kind == "custom":
                write_custom_metric(functions, position, comparison.attribute)
            elif comparison.needs_helper:
                write_array_metric(functions, position, comparison)
        query = JsonQuery(functions, self._attributes)
        weights = write_weights(functions, self._attributes, query.names, normalise=not self._model.paper)
        self._write_combiners()

        row = f"t {self._table}"
        t = operands(self._attributes, "($1)")
        forms = {self._table: operands(self._attributes, "($2)"), query.type: query.operands("($2)")}
        for q_type, q in forms.items():
            pair, weighted = [row, f"q {q_type}"], [row, f"q {q_type}", f"w {_FLOAT}[]"]
            functions.sql("weighted", weighted, _FLOAT, self._weighted(t, q))
            terms = f"{functions.private('terms')}({self._arguments(t, q)})"
            functions.sql("explain", pair, f"{_FLOAT}[]", terms)
            if q_type == query.type:
                functions.sql("distance", pair, _FLOAT, self._distance(t, q))

        comment = "Distance between a row and a query; what either lacks is estimated."
        parsed = query.parsed("q::jsonb")
        # The text overloads take an uncast literal, which would otherwise be read as a row.
        for q_type, q_value in ((self._table, "q"), ("jsonb", parsed), ("text", parsed)):
            pair = [row, f"q {q_type}"]
            if q_value != "q":
                distance = f"{functions.private('distance')}(t, {q_value})"
            elif self.write_scan():
                distance = f"{functions.private('scan')}({', '.join(x.sql for x in t)}, q)"
            else:
                distance = self._distance(t, forms[self._table])
            functions.public("solid_dist", pair, _FLOAT, distance, comment)
            reweighted = f"{functions.private('weighted')}(t, {q_value}, {weights}(weights))"
            functions.public("solid_dist", [*pair, "weights jsonb"], _FLOAT, reweighted, comment)
            count = len(self._attributes)
            functions.public(
                "solid_explain",
                [*pair, "weights jsonb DEFAULT NULL"],
                _EXPLAINED,
                f"""SELECT name, d, w, CASE WHEN metric IS NOT NULL THEN 'measured'
                                            ELSE {literal("dropped" if self._model.paper else "estimated")} END, d * w
                    FROM {functions.private("explain")}($1, {"$2" if q_value == "q" else query.parsed("$2::jsonb")}) e,
                         unnest({query.names}, e[:{count}], {weights}($3), e[{count + 1}:]) u(name, d, w, metric)""",
                "Each attribute's share of solid_dist.",
            )

    def _metrics(self, t: Operands, q: Operands) -> list[str]:
        return [comparison.metric(x, y) for comparison, x, y in zip(self._comparisons, t, q, strict=True)]

    def _has(self, row: Operands) -> list[str]:
        return [comparison.present(x) for comparison, x in zip(self._comparisons, row, strict=True)]

    def _alike(self, t: Operands, q: Operands, metrics: Sequence[str]) -> str:
        """Whether the rows lack the same attributes and agree on the others. Stops at the first difference."""
        tests = [
            f"CASE WHEN {metric} <= {literal(FLOOR)} THEN true ELSE NOT ({t_has} OR {q_has}) END"
            for metric, t_has, q_has in zip(metrics, self._has(t), self._has(q), strict=True)
        ]
        # A complete row needs no such test, and one with other gaps fails it: neither has a vector fetched for it.
        plain = [(x.sql, y.sql) for a, x, y in zip(self._attributes, t, q, strict=True) if not a.can_be_nan]
        gaps = [f"({x} IS NULL) = ({y} IS NULL)" for x, y in plain]
        if len(plain) == len(tests):
            gaps.append(f"({' OR '.join(f'{x} IS NULL' for x, _ in plain)})")
        return " AND ".join(gaps + tests)

    def _arguments(self, t: Operands, q: Operands) -> str:
        """What a combiner needs to know of two rows."""
        metrics = self._metrics(t, q)
        rows = [array(self._has(t)), array(self._has(q))] if self._model.paper else [self._alike(t, q, metrics)]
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
        parameters = ["t_has boolean[]", "q_has boolean[]"] if self._model.paper else ["alike boolean"]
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
            array(comparison.capped(f"d[{i + 1}]") for i, comparison in enumerate(self._comparisons)),
        )
        uncapped = "".join(f" {name} := capped[{i + 1}];" for i, name in enumerate(names))
        smallest_cap = literal(min(attribute.largest for attribute in self._attributes))
        shared = f"COALESCE({', '.join(names)}) IS NOT NULL"

        def write(name: str, extra: list[str], returns: str, result: str, if_alike: str) -> None:
            steps = [
                f"IF {smallest_cap}{BELOW}GREATEST({', '.join(names)}) THEN",
                f"    DECLARE capped {_FLOAT}[] := {cap}({array(names)}); BEGIN{uncapped} END;",
                "END IF;",
                *(f"{vector} := {cells};" for vector, cells in formula.assignments().items()),
            ]
            if not self._model.paper:
                result = f"CASE WHEN alike AND {shared} THEN {if_alike} ELSE\n        {result} END"
            code = (
                "\n    ".join(["DECLARE", *declarations]) + "\n" + "\n    ".join(["BEGIN", *steps, f"RETURN {result};"])
            )
            self._functions.plpgsql(name, extra + parameters, returns, code + "\nEND")

        lines = f"\n       {PLUS}"
        terms = formula.terms()
        write("combine", [], _FLOAT, _flushed(total(formula.terms(self._weights), lines)), ZERO)
        weighted = total((f"w[{i + 1}]{TIMES}({term})" for i, term in enumerate(terms)), lines)
        write("combine_weighted", [f"w {_FLOAT}[]"], _FLOAT, _flushed(weighted), ZERO)
        write("terms", [], f"{_FLOAT}[]", array([*map(_flushed, terms), *names]), array([ZERO] * count + names))

    def _on_shards(self, t: Operands, q: Operands, add_up: Callable[[Formula], str]) -> str:
        """The whole formula in one expression, since a shard does not have our functions."""
        metrics = self._metrics(t, q)
        capped = [comparison.capped(metric) for comparison, metric in zip(self._comparisons, metrics, strict=True)]
        distance = _flushed(add_up(Formula(self._model, capped, (self._has(t), self._has(q)))))
        if self._model.paper:
            return distance
        return (
            f"CASE WHEN {self._alike(t, q, metrics)} AND ({' OR '.join(self._has(t))}) THEN {ZERO} ELSE {distance} END"
        )

    def _weighted(self, t: Operands, q: Operands) -> str:
        if self._functions.relation.sharded:
            return self._on_shards(t, q, lambda f: total(f"w[{i + 1}] * ({x})" for i, x in enumerate(f.terms())))
        return f"{self._functions.private('combine_weighted')}(w, {self._arguments(t, q)})"

    def _distance(self, t: Operands, q: Operands) -> str:
        if self._functions.relation.sharded:
            return self._on_shards(t, q, lambda formula: total(formula.terms(self._weights)))
        combined = f"{self._functions.private('combine')}({self._arguments(t, q)})"
        if self._as_array or self._wide or any(comparison.needs_helper for comparison in self._comparisons):
            return combined
        # Constants that sum to less than 1 cannot overflow. A sum that is NULL, NaN or huge goes to the combiner.
        constants = [
            weight / attribute.scale for weight, attribute in zip(self._weights, self._attributes, strict=True)
        ]
        unit = 2 * sum(constants)
        huge = literal(limits.LARGEST_DISTANCE * min(weight for weight in self._weights if weight) / unit)
        terms = (formulas.times(metric, c / unit) for metric, c in zip(self._metrics(t, q), constants, strict=True))
        complete = _flushed(f"(NULLIF(LEAST({total(terms)}, {huge}), {huge}) * {literal(unit)})")
        gaps = f"num_nulls({', '.join(x.sql for x in t)}) + num_nulls({', '.join(y.sql for y in q)})"
        return f"COALESCE(CASE WHEN {gaps} = 0 THEN {complete} END, {combined})"

    @property
    def _wide(self) -> bool:
        return sum(attribute.width for attribute in self._attributes) >= _WIDE

    def write_scan(self) -> bool:
        """For wide rows, a function that takes the query whole; False if this table does without.

        The query's vectors are then fetched once, not for each row, and a sub-select does not stop inlining. The
        function holds the columns' names, so it needs the extension to write it again after a rename.
        """
        functions = self._functions
        if not self._wide or self._as_array or self._model.paper or functions.relation.sharded:
            return False
        # A user's type could be renamed, and a user's function may rely on the caller's search_path.
        if not functions.in_extension or any(
            a.kind == "custom" or a.column.type_name == "enum" for a in self._attributes
        ):
            return False
        t = [Operand(f"a{i}", attribute.column.type_name) for i, attribute in enumerate(self._attributes)]
        q = operands(self._attributes, "q")
        declarations = "".join(
            f"\n    {name} {_FLOAT} := {metric};"
            for name, metric in zip(self._variables, self._metrics(t, q), strict=True)
        )
        functions.plpgsql(
            "scan",
            [*(f"{x.sql} {a.column.sql_type}" for x, a in zip(t, self._attributes, strict=True)), f"q {self._table}"],
            _FLOAT,
            f"""DECLARE{declarations}
BEGIN
    RETURN {functions.private("combine")}({self._alike(t, q, self._variables)}, {", ".join(self._variables)});
END""",
            f"IMMUTABLE PARALLEL {'SAFE' if functions.parallel else 'UNSAFE'} SET search_path = pg_catalog, pg_temp",
        )
        return True
