CREATE VIEW solid._states AS
SELECT relation, kind, name, prefix, clock_timestamp() - created_at AS age, rows_changed, drift,
       -- ENABLE TRIGGER does not bring back ALWAYS, so it shows that writes may have been missed.
       CASE WHEN format < 2 THEN 'needs converting'
            WHEN kind = 'index' AND (
                SELECT count(*) FILTER (WHERE tgrelid = relation) < 3 OR bool_or(tgenabled <> 'A')
                FROM pg_catalog.pg_trigger
                WHERE tgrelid = ANY ((relation || solid._partitions(relation))::oid[]) AND tgname ^@ '_solid_pg_'
            ) THEN 'may have missed writes'
            WHEN kind = 'index' AND EXISTS (
                SELECT FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class ON oid = inhrelid
                WHERE inhparent = relation AND NOT relispartition
            ) THEN 'misses inheritance children'
            WHEN rows_changed > 0.2 * (settings -> 'table_rows')::bigint THEN 'stale'
            ELSE 'ok' END AS health
FROM solid._visible, solid._changes(relation) counted,
     -- The counters start again after a crash or a restore.
     LATERAL (SELECT CASE WHEN counted >= changes THEN counted - changes ELSE counted END) c(rows_changed),
     LATERAL (
         SELECT max(GREATEST(
             abs(1 - s.null_frac - (a -> 'present')::double precision),
             CASE WHEN s.most_common_vals IS NULL AND t.atttypid = ANY ('{int2,int4,int8,float4,float8}'::regtype[])
                  THEN abs(bounds[(cardinality(bounds) + 1) / 2]::numeric - (a -> 'centre')::numeric)
                       / (a -> 'scale')::numeric END))
         FROM jsonb_array_elements(attributes) WITH ORDINALITY e(a, position)
         JOIN pg_catalog.pg_class r ON r.oid = relation
         JOIN pg_catalog.pg_namespace n ON n.oid = r.relnamespace
         JOIN pg_catalog.pg_attribute t ON t.attrelid = r.oid AND t.attname = columns[position]::name
         JOIN pg_catalog.pg_stats s ON (s.schemaname, s.tablename, s.attname) = (n.nspname, r.relname, t.attname),
         LATERAL (SELECT s.histogram_bounds::text::text[]) h(bounds)
     ) d(drift);
COMMENT ON VIEW solid._states IS 'The state of each part, by its prefix.';

CREATE VIEW solid.status AS
SELECT relation, kind, NULLIF(name, '') AS name, age, rows_changed, drift, bytes AS index_bytes, health
FROM solid._states LEFT JOIN (SELECT relation, 'index' AS kind, bytes FROM solid.indexes) i USING (relation, kind);
COMMENT ON VIEW solid.status IS 'The age, rows changed since, drift and health of each model, network and index.';

CREATE PROCEDURE @extschema@.solid_maintain(force boolean DEFAULT false) LANGUAGE plpython3u AS $$
from solid_pg import plpython
plpython.maintain(plpy, force)
$$;
COMMENT ON PROCEDURE @extschema@.solid_maintain IS 'Refreshes what is stale on the caller''s tables, one by one.';

CREATE FUNCTION @extschema@.solid_doctor() RETURNS TABLE (component text, version text, ok boolean, fix text)
LANGUAGE plpgsql STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    extension text := (SELECT extversion FROM pg_extension WHERE extname = 'solid_pg');
    pgvector text := (SELECT extversion FROM pg_extension WHERE extname = 'vector');
    release integer[] := string_to_array(substring(pgvector FROM '^[0-9.]*[0-9]'), '.');
    python jsonb;
BEGIN
    BEGIN
        python := solid._versions();
    EXCEPTION WHEN external_routine_exception THEN
        python := '{}';
    END;
    RETURN QUERY
    SELECT c.name, c.found, c.fine IS TRUE, CASE WHEN c.fine THEN c.advice ELSE c.remedy END
    FROM (VALUES
        ('postgresql', current_setting('server_version'), true, NULL, NULL),
        ('pgvector', pgvector, release >= '{0,7}', 'Update pgvector to 0.7 or later.',
         CASE WHEN release < '{0,8,4}' THEN 'Optional: pgvector 0.8.4 mends HNSW faults in parallel builds and vacuum.' END),
        ('extension', extension, true, NULL, NULL),
        ('package', python ->> 'package', python ->> 'package' = extension,
         'Run solid-pg install, then ALTER EXTENSION solid_pg UPDATE in a new connection.', NULL)
        UNION ALL
        SELECT p, python ->> p, python ->> p IS NOT NULL, 'Run solid-pg install.', NULL
        FROM unnest('{python,numpy,scipy,threadpoolctl}'::text[]) p
    ) c(name, found, fine, remedy, advice);
END
$$;
COMMENT ON FUNCTION @extschema@.solid_doctor IS 'The versions of all that solid_pg needs, and what to fix.';

CREATE FUNCTION @extschema@.solid_export(relation regclass) RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN solid._call('export', jsonb_build_object('relation', relation::oid::bigint));
COMMENT ON FUNCTION @extschema@.solid_export IS 'A table''s model, networks and index coder, for solid_import.';

CREATE PROCEDURE @extschema@.solid_import(relation regclass, document jsonb, with_index boolean DEFAULT true)
LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('import', jsonb_build_object(
        'relation', relation::oid::bigint, 'document', document, 'with_index', with_index));
END;
COMMENT ON PROCEDURE @extschema@.solid_import IS
    'Gives a table an exported model and its networks, and indexes it with the exported coder.';

CREATE FUNCTION solid._maintain(arguments jsonb) RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE RETURN solid._call('maintain', arguments);
COMMENT ON FUNCTION solid._maintain IS 'Maintains one table.';
