"""Generated SQL that reads a jsonb query and per-query weights."""

from collections.abc import Sequence

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Operand
from solid_pg.engine.attributes.series import Series
from solid_pg.engine.db.database import SAFE_PATH
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import array, literal, text_array

# The cost makes a generic plan, which would parse the argument for each row, lose to a custom plan.
_PARSER = f"IMMUTABLE PARALLEL SAFE COST 10000 SET search_path = {SAFE_PATH}"


def write_names(functions: Functions, columns: Sequence[str]) -> str:
    """The one place where generated SQL holds the columns' names as text; written again after a rename."""
    return functions.sql("names", [], "text[]", text_array(columns)) + "()"


class JsonQuery:
    """Turns a jsonb object into a typed row of the attributes, once per statement when it is a constant."""

    def __init__(self, functions: Functions, attributes: Sequence[Attribute]) -> None:
        self.names = write_names(functions, [attribute.name for attribute in attributes])
        self.type = functions.private("query")
        self._fields = [attribute.query_type for attribute in attributes]
        fields = ", ".join(f"a{i} {sql_type}" for i, (sql_type, _) in enumerate(self._fields))
        functions.db.rows(f"CREATE TYPE {self.type} AS ({fields})")
        checks = "".join(self._width_check(i, a) for i, a in enumerate(attributes) if isinstance(a, Series))
        self._parse = functions.plpgsql(
            "parse",
            ["query jsonb", "relation regclass"],
            self.type,
            f"""DECLARE
    names text[] := {self.names};
    label text := (SELECT quote_ident(relname) FROM pg_class WHERE oid = relation);
    stray text;
    q {self.type};
BEGIN
    IF jsonb_typeof(query) IS DISTINCT FROM 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the query must be a JSON object',
            HINT = 'Key it by column name, as in {{"price": 12.5}}.';
    END IF;
    FOR stray IN SELECT jsonb_object_keys(query - names) EXCEPT
                 SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum > 0 LOOP
        RAISE undefined_column USING MESSAGE = format('column "%s" of %s does not exist', stray, label),
            HINT = format('The attributes are: %s.', array_to_string(names, ', '));
    END LOOP;
    IF NOT query ?| names THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the query names no attribute of %s', label),
            HINT = format('The attributes are: %s.', array_to_string(names, ', '));
    END IF;
    q := jsonb_populate_record(q, (SELECT jsonb_object_agg('a' || i - 1, query -> name)
                                   FROM unnest(names) WITH ORDINALITY u(name, i)));{checks}
    RETURN q;
END""",
            _PARSER,
        )
        self._regclass = functions.relation.regclass

    @staticmethod
    def _width_check(position: int, attribute: Attribute) -> str:
        width = f"({attribute.width_of(f'q.a{position}')})"
        return f"""
    IF {width} < 0 THEN
        RAISE data_exception USING HINT = 'Give one flat list of numbers.',
            MESSAGE = format('the query has nested arrays for column "%s" of %s', names[{position + 1}], label);
    ELSIF {width} <> {attribute.width} THEN
        RAISE data_exception USING HINT = 'Give every dimension, or leave the key out.', MESSAGE = format(
            'column "%s" of %s has {attribute.width} dimensions, but the query has %s',
            names[{position + 1}], label, {width});
    END IF;"""

    def parsed(self, query: str) -> str:
        return f"{self._parse}({query}, {self._regclass})"

    def operands(self, row: str) -> list[Operand]:
        return [Operand(f"{row}.a{i}", type_name) for i, (_, type_name) in enumerate(self._fields)]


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
    name text;
    weight jsonb;
    total double precision;
BEGIN
    IF jsonb_typeof(given) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'weights must be a JSON object', HINT = {hint};
    END IF;
    FOR name, weight IN SELECT * FROM jsonb_each(given) LOOP
        IF name <> ALL (names) THEN
            RAISE undefined_column USING MESSAGE = format('"%s" in weights is not an attribute', name),
                HINT = format('The attributes are: %s.', array_to_string(names, ', '));
        ELSIF weight <> '0' AND weight NOT BETWEEN '{low}' AND '{high}' THEN
            RAISE invalid_parameter_value USING MESSAGE = format('invalid weight for "%s"', name), HINT = {hint};
        END IF;
        weights[array_position(names, name)] := weight::double precision;
    END LOOP;
    weights := ARRAY(SELECT CASE WHEN NOT query ? u.name THEN 0 ELSE w END FROM unnest(weights, names) u(w, name));
    total := (SELECT sum(w) FROM unnest(weights) w);
    IF total = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = CASE WHEN query IS NULL THEN 'every weight is 0'
            ELSE 'every attribute that the query names has weight 0' END, HINT = {hint};
    END IF;
    RETURN {"ARRAY(SELECT w / total FROM unnest(weights) w)" if normalise else "weights"};
END""",
        _PARSER,
    )
