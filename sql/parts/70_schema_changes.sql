CREATE FUNCTION solid._enum_labels(relation regclass, columns text[]) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    WITH RECURSIVE typed(position, type) AS (
        SELECT position - 1, atttypid FROM unnest(columns) WITH ORDINALITY c(name, position)
        JOIN pg_catalog.pg_attribute ON attrelid = relation AND attname = c.name::name
        UNION
        SELECT position, GREATEST(typbasetype, typelem) FROM typed JOIN pg_catalog.pg_type ON oid = type
    )
    SELECT jsonb_object_agg(position, labels) FROM (
        SELECT position, jsonb_agg(enumlabel ORDER BY enumsortorder) AS labels
        FROM typed JOIN pg_catalog.pg_enum ON enumtypid = type GROUP BY position
    ) enums
);
COMMENT ON FUNCTION solid._enum_labels IS 'The labels of each column that holds an enum, by its position from 0.';

CREATE INDEX _parts_with_enums ON solid._parts (prefix) WHERE enum_labels IS NOT NULL;

CREATE FUNCTION solid._vector_schema() RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT nspname FROM pg_catalog.pg_extension JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace
        WHERE extname = 'vector');
COMMENT ON FUNCTION solid._vector_schema IS 'Where pgvector is.';

-- An index counts only while it has triggers: pg_restore creates them last, and with --clean drops them first.
CREATE VIEW solid._altered AS
SELECT relation, prefix,
       NOT columns <@ ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute WHERE attrelid = relation) AS renamed,
       followed AND relkind = 'p' AND NOT (partitions @> present AND partitions <@ present) AS repartitioned,
       followed AND columns[jsonb_array_length(attributes) + 1:] <> ARRAY(
           SELECT attname::text FROM pg_catalog.pg_constraint, unnest(conkey) WITH ORDINALITY k(attnum, position)
           JOIN pg_catalog.pg_attribute USING (attnum)
           WHERE conrelid = relation AND contype = 'p' AND attrelid = relation ORDER BY position
       ) AS rekeyed,
       -- A new label changes the number of labels, and nothing that was generated.
       vector_schema <> solid._vector_schema() OR (enum_labels IS NOT NULL AND EXISTS (
           SELECT FROM jsonb_each(solid._enum_labels(relation, columns)) WHERE NOT value @> (enum_labels -> key)
       )) AS outdated
FROM solid._parts JOIN pg_catalog.pg_class ON oid = relation, LATERAL (SELECT solid._partitions(relation)) p(present),
     LATERAL (SELECT kind = 'index' AND format > 1 AND EXISTS (
         SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = relation AND tgname = '_solid_pg_write')) t(followed);
COMMENT ON VIEW solid._altered IS 'How each part''s table has changed under it.';

-- The helper that calls a custom metric is bound to it, and so knows its present name.
CREATE FUNCTION solid._follow_metrics() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    UPDATE solid._parts p SET attributes = present FROM (
        SELECT prefix, jsonb_agg(a || COALESCE((
            SELECT jsonb_build_object('metric', format('%s.%I', metric.pronamespace::regnamespace, metric.proname))
            FROM pg_catalog.pg_proc helper
            JOIN pg_catalog.pg_depend ON (classid, objid, refclassid) = (helper.tableoid, helper.oid, helper.tableoid)
            JOIN pg_catalog.pg_proc metric ON metric.oid = refobjid AND metric.pronargs = 2
            WHERE a ->> 'metric' LIKE '%.%' AND helper.proname = (prefix || '_metric' || position - 1)::name
              AND helper.pronamespace = 'solid'::regnamespace LIMIT 1), '{}') ORDER BY position)
        FROM solid._parts, jsonb_array_elements(attributes) WITH ORDINALITY e(a, position)
        WHERE attributes @? '$[*].metric ? (@ like_regex "[.]")' GROUP BY prefix
    ) named(prefix, present)
    WHERE p.prefix = named.prefix AND attributes <> present;
END;
COMMENT ON FUNCTION solid._follow_metrics IS 'Stores the present names of custom metrics, for refits and exports.';

-- All DDL of the database passes through these triggers. So each starts with a look-up of the altered object alone.
CREATE FUNCTION solid._after_alter() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    altered record;
BEGIN
    FOR altered IN SELECT d.objid, d.objsubid, c.relhassubclass
                   FROM pg_event_trigger_ddl_commands() d,
                        LATERAL (SELECT relkind, relispartition, relhassubclass FROM pg_class WHERE oid = d.objid OFFSET 0) c
                   WHERE d.classid = 'pg_class'::regclass
                     AND (d.objsubid > 0 OR c.relkind = 'p' OR c.relispartition OR d.object_identity = 'solid._dumped')
    LOOP
        IF altered.objsubid > 0 THEN
            -- A rename also reaches the children of a table.
            IF altered.relhassubclass OR EXISTS (SELECT FROM solid._parts WHERE relation = altered.objid) THEN
                PERFORM solid._call('after_alter', '{}') WHERE EXISTS (SELECT FROM solid._altered WHERE renamed);
            END IF;
        ELSIF altered.objid = 'solid._dumped'::regclass THEN
            -- pg_restore --disable-triggers would leave the parts in that table.
            PERFORM solid._execute('ALTER TABLE solid._dumped ENABLE ALWAYS TRIGGER _restore')
            FROM pg_trigger WHERE tgrelid = altered.objid AND tgenabled <> 'A';
        ELSIF EXISTS (SELECT FROM solid._parts WHERE relation = ANY (ARRAY(SELECT pg_partition_ancestors(altered.objid)))) THEN
            PERFORM solid._follow_partitions(prefix) FROM solid._altered
            WHERE relation = ANY (ARRAY(SELECT pg_partition_ancestors(altered.objid))) AND repartitioned;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION solid._after_alter IS 'Follows renamed columns, and new, attached and detached partitions.';

CREATE EVENT TRIGGER solid_pg_after_alter ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
EXECUTE FUNCTION solid._after_alter();
ALTER EVENT TRIGGER solid_pg_after_alter ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_alter IS 'Keeps solid_pg in step with altered tables.';

CREATE FUNCTION solid._after_rename() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    altered record;
BEGIN
    FOR altered IN SELECT classid, objid FROM pg_event_trigger_ddl_commands() WHERE schema_name IS DISTINCT FROM 'solid' LOOP
        IF altered.classid = 'pg_type'::regclass THEN
            CONTINUE WHEN NOT EXISTS (SELECT FROM solid._parts
                                      WHERE enum_labels IS NOT NULL AND enum_labels <> solid._enum_labels(relation, columns));
            PERFORM solid._call('after_alter', '{}') WHERE EXISTS (SELECT FROM solid._altered WHERE outdated);
            UPDATE solid._parts SET enum_labels = solid._enum_labels(relation, columns)
            WHERE enum_labels IS NOT NULL AND enum_labels <> solid._enum_labels(relation, columns);
        ELSIF altered.classid = 'pg_class'::regclass THEN
            -- An attribute of a composite type names a column in the tables of that type.
            PERFORM solid._call('after_alter', '{}') WHERE EXISTS (SELECT FROM solid._altered WHERE renamed);
        ELSIF altered.classid = 'pg_proc'::regclass THEN
            PERFORM solid._follow_metrics() WHERE EXISTS (
                SELECT FROM pg_depend JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
                WHERE (refclassid, refobjid) = (altered.classid, altered.objid) AND pronamespace = 'solid'::regnamespace);
        ELSE
            PERFORM solid._follow_metrics();
            PERFORM solid._call('after_alter', '{}')
            WHERE EXISTS (SELECT FROM solid._parts WHERE vector_schema <> (SELECT solid._vector_schema()));
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION solid._after_rename IS 'Follows a renamed enum label, custom metric, or schema of pgvector.';

CREATE EVENT TRIGGER solid_pg_after_rename ON ddl_command_end
WHEN TAG IN ('ALTER TYPE', 'ALTER FUNCTION', 'ALTER ROUTINE', 'ALTER SCHEMA', 'ALTER EXTENSION')
EXECUTE FUNCTION solid._after_rename();
ALTER EVENT TRIGGER solid_pg_after_rename ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_rename IS 'Keeps solid_pg in step with renamed objects.';
