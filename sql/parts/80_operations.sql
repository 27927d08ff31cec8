CREATE FUNCTION solid._due(target regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tag text := (SELECT left(prefix, 14) FROM solid._usable WHERE relation = target LIMIT 1);
BEGIN
    RETURN row_security_active(target)
        OR EXISTS (SELECT FROM pg_class WHERE relnamespace = 'solid'::regnamespace AND relkind = 'r'
                   AND relname BETWEEN tag::name AND (tag || '~')::name
                   AND NOT EXISTS (SELECT FROM solid._usable WHERE prefix = left(relname, 23) COLLATE "default"))
        OR EXISTS (SELECT FROM solid._states WHERE relation = target
                   AND (health <> 'ok' OR (kind = 'index' AND large AND solid._differs(relation, prefix, true))));
END
$$;
COMMENT ON FUNCTION solid._due IS 'False if a table surely needs no maintenance, and has no replaced side table.';

-- Most tables need nothing, and that is found out without Python. A superuser looks as the table's owner, from where
-- only an error can bring the answer back.
CREATE FUNCTION solid._needs_maintenance(target regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF solid._trusted(target) THEN
        RETURN solid._due(target);
    END IF;
    PERFORM solid._as_owner(target, format('1 / (NOT solid._due(%L))::integer', target::oid));
    RETURN false;
EXCEPTION WHEN division_by_zero OR insufficient_privilege THEN
    RETURN true;
END
$$;
COMMENT ON FUNCTION solid._needs_maintenance IS 'Runs solid._due with no more rights than the table''s owner has.';

CREATE FUNCTION solid._maintain(arguments jsonb) RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN CASE WHEN (arguments ->> 'force')::boolean OR solid._needs_maintenance((arguments ->> 'relation')::oid)
            THEN solid._call('maintain', arguments) END;
COMMENT ON FUNCTION solid._maintain IS 'Maintains one table.';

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
    available text := (SELECT default_version FROM pg_available_extensions WHERE name = 'vector');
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
         CASE WHEN release < string_to_array(substring(available FROM '^[0-9.]*[0-9]'), '.')::integer[]
              THEN format('The server has pgvector %s. Run ALTER EXTENSION vector UPDATE.', available)
              WHEN release < '{0,8,4}'
              THEN 'pgvector before 0.8.4 has known faults in HNSW vacuum and parallel builds. Install a newer one '
                   '(on Debian or Ubuntu, from the PGDG repository), then run ALTER EXTENSION vector UPDATE. '
                   'On the embedded server, solid-pg server update takes the newest that conda-forge has.' END),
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
