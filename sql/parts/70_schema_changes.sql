-- An index counts only while it has triggers: pg_restore creates them last, and with --clean drops them first.
CREATE VIEW solid._altered AS
SELECT * FROM (
    SELECT relation, prefix,
           NOT columns <@ ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = relation) AS renamed,
           followed AND relkind = 'p' AND NOT (partitions @> present AND partitions <@ present) AS repartitioned,
           followed AND columns[jsonb_array_length(attributes) + 1:] <> ARRAY(
               SELECT attname::text FROM pg_catalog.pg_constraint, unnest(conkey) WITH ORDINALITY k(attnum, position)
               JOIN pg_catalog.pg_attribute USING (attnum)
               WHERE conrelid = relation AND contype = 'p' AND attrelid = relation ORDER BY position
           ) AS rekeyed
    FROM solid._parts JOIN pg_catalog.pg_class ON oid = relation, solid._partitions(relation) present,
         LATERAL (SELECT kind = 'index' AND EXISTS (SELECT FROM pg_catalog.pg_trigger
                                                    WHERE tgrelid = relation AND tgname ^@ '_solid_pg_')) t(followed)
) parts
WHERE renamed OR repartitioned OR rekeyed;
COMMENT ON VIEW solid._altered IS 'The parts whose tables have changed under them.';

-- Both triggers test in SQL first, so that other DDL does not start Python.
CREATE FUNCTION solid._after_alter() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() d JOIN pg_class c ON c.oid = d.objid
               WHERE d.classid = 'pg_class'::regclass AND (d.objsubid > 0 OR c.relkind = 'p' OR c.relispartition)) THEN
        IF EXISTS (SELECT FROM solid._altered WHERE renamed OR repartitioned) THEN
            PERFORM solid._call('after_alter', '{}');
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_alter IS 'Follows renamed columns, and new, attached and detached partitions.';

CREATE EVENT TRIGGER solid_pg_after_alter ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE', 'ALTER TYPE')
EXECUTE FUNCTION solid._after_alter();
ALTER EVENT TRIGGER solid_pg_after_alter ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_alter IS 'Keeps solid_pg in step with altered tables.';

-- A function dropped by name is left alone: pg_restore --clean drops them one by one.
CREATE FUNCTION solid._broken() RETURNS SETOF text
LANGUAGE sql STABLE PARALLEL RESTRICTED BEGIN ATOMIC
    SELECT prefix FROM pg_event_trigger_dropped_objects() d JOIN solid._usable ON d.address_names[2] ^@ prefix
    WHERE d.object_type = 'function' AND d.schema_name = 'solid' AND NOT d.original;
END;
COMMENT ON FUNCTION solid._broken IS 'The prefixes of the parts that the present DROP has cascaded to.';

CREATE FUNCTION solid._after_drop() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropped text[] := ARRAY(SELECT object_type FROM pg_event_trigger_dropped_objects() WHERE NOT is_temporary);
    label text;
BEGIN
    IF 'function' = ANY (dropped) THEN
        IF EXISTS (SELECT FROM solid._broken()) THEN
            PERFORM solid._call('after_drop', '{}');
        END IF;
    END IF;
    IF 'table constraint' = ANY (dropped) THEN
        FOR label IN SELECT a.relation FROM solid._altered a, pg_event_trigger_dropped_objects() d
                     WHERE a.rekeyed AND d.object_type = 'table constraint'
                       AND d.address_names[:2] = (pg_identify_object_as_address('pg_class'::regclass, a.relation, 0)).object_names
        LOOP
            RAISE dependent_objects_still_exist USING MESSAGE = format('the index of %s needs its primary key', label),
                HINT = format('Run CALL solid_drop_index(%L) first.', label);
        END LOOP;
    END IF;
    IF 'table' = ANY (dropped) THEN
        IF EXISTS (SELECT FROM solid._altered WHERE repartitioned) THEN
            PERFORM solid._call('after_alter', '{}');
        END IF;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_drop IS
    'Removes what a CASCADE has broken, guards the key of an indexed table, and follows dropped partitions.';

CREATE EVENT TRIGGER solid_pg_after_drop ON sql_drop EXECUTE FUNCTION solid._after_drop();
ALTER EVENT TRIGGER solid_pg_after_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_drop IS 'Keeps solid_pg in step with dropped objects.';
