"""The generated function that prepares a caller's filter."""

from solid_pg.engine.db.quoting import literal
from solid_pg.engine.index.design import Design

# The tokens of SQL, as far as needed to tell a parameter from what only looks like one.
_TOKEN = "|".join(
    [
        r"\$(\d+)",
        r"[eE]'(?:[^'\\]|\\.|'')*'",
        r"'(?:[^']|'')*'",
        r'"[^"]*"',
        r"\$(?:[^\W\d]\w*)?\$(?:(?!\$(?:[^\W\d]\w*)?\$).)*\$\w*\$",
        r"--[^\n]*",
        r"/\*(?:[^*]|\*+[^*/])*\*+/",
        r"[^\W\d][\w$]*",
        r".",
    ]
)


def write_filter(design: Design) -> str:
    """It gives a sub-query for the keys of the matching rows, and the planner's estimate of how many those are.

    The sub-query reads `params` from $1. The filter sees the table alone, under the caller's `search_path`.
    """
    table = f"{design.table}::pg_catalog.oid"
    return design.functions.plpgsql(
        "filter",
        ["filter text", "params text[]"],
        "TABLE (keys text, matching double precision)",
        f"""DECLARE
    given integer := COALESCE(pg_catalog.cardinality(params), 0);
    highest integer;
    plan pg_catalog.json;
BEGIN
    IF pg_catalog.strpos(filter, '$') > 0 THEN
        SELECT pg_catalog.string_agg(COALESCE('($1[' || token[2] || '])', token[1]), ''), max(token[2]::integer)
        INTO filter, highest FROM pg_catalog.regexp_matches(filter, {literal(f"({_TOKEN})")}, 'g') token;
        IF highest > given THEN
            RAISE undefined_parameter USING MESSAGE = pg_catalog.format('there is no parameter $%s', highest),
                HINT = pg_catalog.format('params has %s values.', given);
        END IF;
    END IF;
    -- The line break ends any comment in the filter.
    SELECT pg_catalog.format(E'(SELECT %s FROM %s WHERE (%s\\n))', pg_catalog.string_agg(
               pg_catalog.format('%I::%s', a.attname, pg_catalog.format_type(s.atttypid, -1)), ', ' ORDER BY k.place),
           {table}::pg_catalog.regclass, filter)
    INTO keys
    FROM pg_catalog.pg_constraint c, pg_catalog.unnest(c.conkey) WITH ORDINALITY k(attnum, place),
         pg_catalog.pg_attribute a, pg_catalog.pg_attribute s
    WHERE c.conrelid = {table} AND c.contype = 'p' AND a.attrelid = c.conrelid AND a.attnum = k.attnum
      AND s.attrelid = {literal(design.side)}::pg_catalog.regclass::pg_catalog.oid AND s.attnum = k.place + 1;
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || keys INTO plan USING params;
    matching := plan #>> '{{0,Plan,Plan Rows}}';
    RETURN NEXT;
END""",
        "VOLATILE ROWS 1",
    )
