CREATE VIEW solid._altered AS
SELECT * FROM (
    SELECT relation, prefix,
           NOT columns <@ ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = relation) AS renamed,
           kind = 'index' AND NOT (partitions @> present AND partitions <@ present) AS repartitioned
    FROM solid._parts, solid._partitions(relation) present
) parts
WHERE renamed OR repartitioned;
GRANT SELECT ON solid._altered TO PUBLIC;

-- Both triggers test in SQL first, so that other DDL does not start Python.
CREATE FUNCTION solid._after_alter() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = d.objid
               WHERE d.classid = 'pg_class'::regclass AND (d.objsubid > 0 OR c.relkind = 'p')) THEN
        IF EXISTS (SELECT FROM solid._altered) THEN
            PERFORM solid._call('after_alter', '{}');
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_alter IS 'Follows renamed columns, and attached and detached partitions.';

CREATE EVENT TRIGGER solid_pg_after_alter ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
EXECUTE FUNCTION solid._after_alter();

-- A function dropped by name is left alone: pg_restore --clean drops them one by one.
CREATE FUNCTION solid._after_drop() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_dropped_objects() d JOIN solid._usable p ON d.address_names[2] ^@ p.prefix
               WHERE d.object_type = 'function' AND d.schema_name = 'solid' AND NOT d.original) THEN
        PERFORM solid._call('after_drop', '{}');
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_drop IS 'Removes the models, networks and indexes that a CASCADE has broken.';

CREATE EVENT TRIGGER solid_pg_after_drop ON sql_drop EXECUTE FUNCTION solid._after_drop();
