"""Generated functions for a search that cannot go on as it began: its index was replaced, or has missed rows."""

from solid_pg.engine.db.database import SAFE_PATH
from solid_pg.engine.db.functions import TAG_LENGTH
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.engine.index.design import Design

PASSED = "k, radius, filter, params, weights, exact, candidates, after, caller_path"
"""The search's parameters after the query."""


def write_resume(design: Design, parameters: list[str], returns: str) -> None:
    """It hands a search that a rebuild has overtaken to the generation that its snapshot sees.

    Being volatile, it gets a new snapshot under READ COMMITTED, and so finds the new generation. An older snapshot
    finds the former one, whose tables stay while such snapshots do.
    """
    functions = design.functions
    functions.plpgsql(
        "resume",
        parameters,
        returns,
        f"""DECLARE
    namespace text := {literal(ident(functions.private_schema))};
    label text := regexp_replace({design.table}::text, '^public[.]', '');
    generation text;
    whole boolean;
BEGIN
    query := COALESCE(query, (SELECT jsonb_object_agg(name, to_jsonb(q) -> ('a' || i - 1))
                              FROM unnest({design.name("names")}()) WITH ORDINALITY u(name, i)));
    FOR generation IN
        SELECT namespace || '.' || left(relname, -length('network')) FROM pg_class
        WHERE relnamespace = namespace::regnamespace AND relname ~ '^{functions.prefix[:TAG_LENGTH]}.*_network$'
        ORDER BY oid DESC
    LOOP
        CONTINUE WHEN to_regclass(generation || 'sketches') IS NULL;
        EXECUTE format('SELECT EXISTS (SELECT FROM %snetwork)', generation) INTO whole;
        IF NOT whole THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = format('the index of %s is empty', label),
                HINT = 'Its schema was copied without its data. Build it again.';
        END IF;
        RETURN QUERY EXECUTE 'SELECT * FROM ' || generation || 'search(NULL, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)'
            USING query, {PASSED};
        RETURN;
    END LOOP;
    RAISE serialization_failure USING MESSAGE = 'the index was replaced during this transaction',
        HINT = 'Retry the transaction.';
END""",
        f"VOLATILE SET search_path = {SAFE_PATH} SET extra_float_digits = 1",
    )


def write_partition_check(design: Design) -> str:
    """Only the extension can follow a table that is attached with its rows, since that fires no trigger of a row.

    Elsewhere a search looks for the sketch of each new partition's first row. Returns the statement that does.
    """
    functions = design.functions
    if functions.in_extension or design.relation.kind != "p":
        return ""
    known = functions.db.rows("SELECT relid::oid FROM pg_partition_tree($1::oid)", str(design.relation.oid))
    same = design.same_key("s.{}".format, "k.{}".format)
    key = f"{design.name('key')}(t) k"
    sketched = f"SELECT EXISTS (SELECT FROM {design.side} s WHERE {same}) FROM "
    check = functions.plpgsql(
        "attached",
        [],
        "void",
        f"""DECLARE
    leaf regclass;
    followed boolean;
BEGIN
    FOR leaf IN SELECT relid FROM pg_partition_tree({design.table})
                WHERE isleaf AND relid::oid <> ALL ('{{{",".join(str(row["relid"]) for row in known)}}}') LOOP
        EXECUTE {literal(sketched)} || leaf::text || {literal(f" t, {key} LIMIT 1")} INTO followed;
        IF NOT followed THEN
            RAISE object_not_in_prerequisite_state USING HINT = 'Build the index again: solid-pg fit --index.',
                MESSAGE = format('the index lacks the rows that %s had when it was attached', leaf);
        END IF;
    END LOOP;
END""",
        f"STABLE SECURITY DEFINER SET search_path = {SAFE_PATH}",
    )
    return f"PERFORM {check}();"
