-- What an earlier release stored is converted once: by the update of the extension, or after a restore by solid_maintain.

-- An update script cannot do it, because all that it creates would become part of the extension, and not be dumped.
CREATE FUNCTION solid._after_update() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'solid_pg')
       AND has_table_privilege('solid._parts', 'SELECT') THEN
        PERFORM solid._call('maintain', jsonb_build_object('relation', relation::oid::bigint, 'force', false))
        FROM (SELECT DISTINCT relation FROM solid._parts WHERE format < 2) older;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_update IS 'Converts the parts that have an older format.';

CREATE EVENT TRIGGER solid_pg_after_update ON ddl_command_end WHEN TAG IN ('ALTER EXTENSION')
EXECUTE FUNCTION solid._after_update();
ALTER EVENT TRIGGER solid_pg_after_update ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_update IS 'Converts what an earlier release stored.';

-- A dump of format 1 holds generated functions that name these two, and does not restore without them.
CREATE FUNCTION solid._encode(relation oid, prefix text, packed bytea) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('the index of %s has format 1', relation::regclass),
        HINT = 'Run CALL solid_maintain() to convert it.';
END
$$;
COMMENT ON FUNCTION solid._encode IS 'Says that an index needs converting.';

CREATE FUNCTION solid._search(
    relation oid, layout text, packed bytea, texts text[], k integer, radius double precision, filter text,
    params text[], weights double precision[], exact boolean, candidates integer
) RETURNS json
LANGUAGE sql STABLE PARALLEL UNSAFE RETURN solid._encode(relation, NULL, NULL)::json;
COMMENT ON FUNCTION solid._search IS 'Says that an index needs converting.';
