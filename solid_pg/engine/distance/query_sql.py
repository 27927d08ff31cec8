"""Generated SQL that reads a jsonb query and per-query weights."""

from collections.abc import Sequence

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Operand
from solid_pg.engine.attributes.series import Series
from solid_pg.engine.db.database import SAFE_PATH
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import array, literal, text_array

# The cost makes a generic plan, which would parse the argument for each row, lose to a custom plan.
_PARSER = f"PARALLEL SAFE COST 10000 SET search_path = {SAFE_PATH}"
_LABEL = "(SELECT quote_ident(relname) FROM pg_class WHERE oid = relation)"
# jsonb_build_object takes 100 arguments.
_MOST_KEYS = 50
_ISO_DATE = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_OFFSET = " ?(Z|[+-][0-9:]+)$"
# The types whose text can depend on TimeZone, DateStyle, IntervalStyle or the clock, and the forms that cannot.
_UNAMBIGUOUS = {
    "date": _ISO_DATE,
    "timestamp": _ISO_DATE,
    "timestamptz": f"{_ISO_DATE}[T ][0-9:.]+{_OFFSET}",
    "time": "^[0-9]",
    "timetz": f"^[0-9:.]+{_OFFSET}",
    "interval": "^[^-]*$",
}


def write_names(functions: Functions, columns: Sequence[str]) -> str:
    """The one place where generated SQL holds the columns' names as text; written again after a rename."""
    return functions.sql("names", [], "text[]", text_array(columns)) + "()"


class JsonQuery:
    """Turns a jsonb object into a typed row of the attributes, with fields a0, a1 and so on."""

    def __init__(self, functions: Functions, attributes: Sequence[Attribute]) -> None:
        self._functions, self._attributes = functions, attributes
        self._types = [attribute.query_type for attribute in attributes]
        self._ambiguous = {i: _UNAMBIGUOUS[name] for i, (_, name) in enumerate(self._types) if name in _UNAMBIGUOUS}
        self.names = write_names(functions, [attribute.name for attribute in attributes])
        self.type = functions.composite("query", self._fields())
        self._parse = self._write()

    def _fields(self) -> list[str]:
        return [f"a{i} {sql_type}" for i, (sql_type, _) in enumerate(self._types)]

    def _write(self) -> str:
        return self._write_parser([], "", "STABLE" if self._ambiguous else "IMMUTABLE")

    def _write_parser(self, parameters: Sequence[str], steps: str, volatility: str) -> str:
        """Plain expressions wherever they will do, since PL/pgSQL evaluates those without starting a query."""
        keys = [f"'a{i}', query -> names[{i + 1}]" for i in range(len(self._types))]
        objects = (", ".join(keys[start : start + _MOST_KEYS]) for start in range(0, len(keys), _MOST_KEYS))
        checks = "".join(self._width_check(i, a) for i, a in enumerate(self._attributes) if isinstance(a, Series))
        checks += "".join(self._value_check(i, a) for i, a in enumerate(self._attributes))
        return self._functions.plpgsql(
            "parse",
            ["query jsonb", "relation regclass", *parameters],
            self.type,
            f"""DECLARE
    names text[] := {self.names};
    others jsonb;
    q {self.type};
BEGIN
    IF jsonb_typeof(query) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the query must be a JSON object',
            HINT = 'Key it by column name, as in {{"price": 12.5}}.';
    END IF;
    others := query - names;
    IF others <> '{{}}' THEN
        others := others - ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = relation AND attnum > 0);
    END IF;
    IF others <> '{{}}' THEN
        RAISE undefined_column USING HINT = format('The attributes are: %s.', array_to_string(names, ', ')),
            MESSAGE = format('column "%s" of %s does not exist', (SELECT min(key) FROM jsonb_each(others)), {_LABEL});
    ELSIF NOT query ?| names THEN
        RAISE invalid_parameter_value USING HINT = format('The attributes are: %s.', array_to_string(names, ', ')),
            MESSAGE = format('the query names no attribute of %s', {_LABEL});
    END IF;
    q := jsonb_populate_record(q, {" || ".join(f"jsonb_build_object({part})" for part in objects)});{checks}{steps}
    RETURN q;
END""",
            f"{volatility} {_PARSER}",
        )

    def _value_check(self, position: int, attribute: Attribute) -> str:
        invalid = attribute.invalid(Operand(f"q.a{position}", self._types[position][1]))
        if not invalid:
            return ""
        return f"""
    IF ({invalid}) THEN
        RAISE data_exception USING HINT = {literal(attribute.expects)}, MESSAGE = format(
            'the query has an invalid value for column "%s" of %s', names[{position + 1}], {_LABEL});
    END IF;"""

    @staticmethod
    def _width_check(position: int, attribute: Attribute) -> str:
        width = f"({attribute.width_of(f'q.a{position}')})"
        return f"""
    IF {width} < 0 THEN
        RAISE data_exception USING HINT = 'Give one flat list of numbers.',
            MESSAGE = format('the query has nested arrays for column "%s" of %s', names[{position + 1}], {_LABEL});
    ELSIF {width} <> {attribute.width} THEN
        RAISE data_exception USING HINT = 'Give every dimension, or leave the key out.', MESSAGE = format(
            'column "%s" of %s has {attribute.width} dimensions, but the query has %s',
            names[{position + 1}], {_LABEL}, {width});
    END IF;"""

    def parsed(self, query: str) -> str:
        return f"{self._parse}({query}, {self._functions.relation.regclass})"

    def operands(self, row: str) -> list[Operand]:
        return [Operand(f"{row}.a{i}", type_name) for i, (_, type_name) in enumerate(self._types)]


class PlannedQuery(JsonQuery):
    """A query that the planner parses, once, and that a prepared statement then keeps.

    It also holds which attributes are `named`, and their `weights`: NULL if they are the fitted ones. A value such as
    a time without a zone is kept as text too, and read when the statement runs.
    """

    def _fields(self) -> list[str]:
        texts = (f"text{i} text" for i in self._ambiguous)
        return [*super()._fields(), *texts, "named boolean[]", "weights double precision[]"]

    def _write(self) -> str:
        texts = "".join(
            f"""
    IF query ->> names[{i + 1}] !~ {literal(pattern)} THEN
        q.text{i} := query ->> names[{i + 1}];
    END IF;"""
            for i, pattern in self._ambiguous.items()
        )
        steps = f"""{texts}
    q.named := {array(f"query ? names[{i + 1}]" for i in range(len(self._types)))};
    IF given IS NOT NULL OR NOT query ?& names THEN
        q.weights := {self._functions.private("weights")}(given, query);
    END IF;"""
        return self._write_parser(["given jsonb"], steps, "IMMUTABLE")

    def parsed(self, query: str, weights: str = "NULL") -> str:
        return f"{self._parse}({query}, {self._functions.relation.regclass}, {weights})"

    def named(self, row: str) -> list[str]:
        return [f"{row}.named[{i + 1}]" for i in range(len(self._types))]

    def operands(self, row: str) -> list[Operand]:
        operands = super().operands(row)
        for i in self._ambiguous:
            text, (sql_type, type_name) = f"{row}.text{i}", self._types[i]
            sql = f"(CASE WHEN {text} IS NULL THEN {operands[i].sql} ELSE {text}::{sql_type} END)"
            operands[i] = Operand(sql, type_name)
        return operands


def write_weights(functions: Functions, attributes: Sequence[Attribute], names: str, *, normalise: bool) -> str:
    """A function from a jsonb of overrides, or NULL, to every attribute's weight.

    Its second argument is the jsonb query, whose absent keys do not count, or NULL if the query is a row.
    """
    low, high = limits.WEIGHTS
    hint = literal(limits.WEIGHT_HINT)
    return functions.plpgsql(
        "weights",
        ["given jsonb", "query jsonb"],
        "double precision[]",
        f"""DECLARE
    names text[] := {names};
    weights double precision[] := {array(literal(attribute.weight) for attribute in attributes)};
    weight jsonb;
    total double precision := 0;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'weights must be a JSON object', HINT = {hint};
    ELSIF given - names <> '{{}}' THEN
        RAISE undefined_column USING HINT = format('The attributes are: %s.', array_to_string(names, ', ')),
            MESSAGE = format('"%s" in weights is not an attribute', (SELECT min(key) FROM jsonb_each(given - names)));
    END IF;
    FOR i IN 1..{len(attributes)} LOOP
        IF given ? names[i] THEN
            weight := given -> names[i];
            IF weight <> '0' AND weight NOT BETWEEN '{low}' AND '{high}' THEN
                RAISE invalid_parameter_value USING MESSAGE = format('invalid weight for "%s"', names[i]),
                    HINT = {hint};
            END IF;
            weights[i] := weight::double precision;
        END IF;
        IF NOT query ? names[i] THEN
            weights[i] := 0;
        END IF;
        total := total + weights[i];
    END LOOP;
    IF total = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = CASE WHEN query IS NULL THEN 'every weight is 0'
            ELSE 'every attribute that the query names has weight 0' END, HINT = {hint};
    END IF;
    RETURN {array(f"weights[{i + 1}] / total" for i in range(len(attributes))) if normalise else "weights"};
END""",
        f"IMMUTABLE {_PARSER}",
    )
