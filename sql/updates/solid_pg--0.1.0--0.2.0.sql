\echo Use "ALTER EXTENSION solid_pg UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
DROP FUNCTION solid._encode;
DROP PROCEDURE @extschema@.solid_create_index;
DROP PROCEDURE @extschema@.solid_impute_table;
DROP FUNCTION @extschema@.solid_cordis;
DROP PROCEDURE @extschema@.solid_fit;
DROP FUNCTION solid._batch;
DROP FUNCTION solid._afresh;

CREATE OR REPLACE VIEW solid.attributes AS
SELECT relation, columns[position] AS attribute, a.metric, a.width AS dimensions, a.scale, a.typical,
       a.weight, a.present, position::integer, a.parameter, COALESCE(a.placeholders, '[]') AS missing
FROM solid._visible,
     ROWS FROM (jsonb_to_recordset(attributes) AS (metric text, width integer, scale double precision,
                                                   typical double precision, weight double precision,
                                                   present double precision, parameter jsonb, placeholders jsonb))
     WITH ORDINALITY a(metric, width, scale, typical, weight, present, parameter, placeholders, position)
WHERE kind = 'model';

CREATE PROCEDURE @extschema@.solid_fit(
    relation regclass, columns text[] DEFAULT NULL, metrics jsonb DEFAULT NULL, weights jsonb DEFAULT NULL,
    method text DEFAULT NULL, cordis text DEFAULT NULL, correlation text DEFAULT NULL,
    threshold double precision DEFAULT NULL, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL,
    missing jsonb DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('fit', jsonb_build_object(
        'relation', relation::oid::bigint, 'columns', columns, 'metrics', metrics, 'weights', weights,
        'method', method, 'cordis', cordis, 'correlation', correlation, 'threshold', threshold,
        'sample_rows', sample_rows, 'seed', seed, 'missing', missing));
END;
COMMENT ON PROCEDURE @extschema@.solid_fit IS 'Fits a table''s similarity model and generates its solid_dist.';

CREATE FUNCTION @extschema@.solid_cordis(
    relation regclass, columns text[] DEFAULT NULL, metrics jsonb DEFAULT NULL, cordis text DEFAULT NULL,
    correlation text DEFAULT NULL, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL,
    missing jsonb DEFAULT NULL
) RETURNS TABLE (attribute text, other text, correlation double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE BEGIN ATOMIC
    SELECT * FROM jsonb_to_recordset(solid._call('cordis', jsonb_build_object(
        'relation', relation::oid::bigint, 'columns', columns, 'metrics', metrics, 'cordis', cordis,
        'correlation', $5, 'sample_rows', sample_rows, 'seed', seed, 'missing', missing)))
        r(attribute text, other text, correlation double precision);
END;
COMMENT ON FUNCTION @extschema@.solid_cordis IS 'The CorDiS correlation of every two attributes. Stores nothing.';
COMMENT ON FUNCTION solid._impute(oid, text, text, bytea) IS 'The fills of a packed row.';

CREATE FUNCTION solid._impute(relation oid, name text, layout text, packed bytea, everywhere boolean) RETURNS jsonb
LANGUAGE plpython3u STABLE PARALLEL UNSAFE COST 5000 AS $$
from solid_pg import plpython
return plpython.impute(plpy, *args)
$$;
COMMENT ON FUNCTION solid._impute(oid, text, text, bytea, boolean) IS
    'The fills of a packed row, perhaps also where attributes do not apply.';

CREATE FUNCTION solid._estimate(relation oid, name text, layout text, packed bytea, everywhere boolean) RETURNS jsonb
LANGUAGE plpython3u STABLE PARALLEL UNSAFE COST 5000 AS $$
from solid_pg import plpython
return plpython.estimate(plpy, *args)
$$;
COMMENT ON FUNCTION solid._estimate IS 'The fills of a packed row, with their intervals and probabilities.';

CREATE FUNCTION solid._embed_batch(relation oid, name text, layout text, packed bytea[]) RETURNS text[]
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.embed_batch(plpy, *args)
$$;
COMMENT ON FUNCTION solid._embed_batch IS 'Embeds packed rows.';

CREATE FUNCTION solid._impute_batch(
    relation oid, name text, layout text, packed bytea[], everywhere boolean, seed bigint[]
) RETURNS text[]
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.impute_batch(plpy, *args)
$$;
COMMENT ON FUNCTION solid._impute_batch IS 'The fills of packed rows; with a seed, random draws.';

CREATE FUNCTION @extschema@.solid_impute(t anyelement, everywhere boolean) RETURNS anyelement
LANGUAGE sql STABLE AS $$
SELECT @extschema@.solid_impute(t, 'default'::pg_catalog.text, everywhere)
$$;
COMMENT ON FUNCTION @extschema@.solid_impute(anyelement, boolean) IS
    'A row with its gaps filled by the default network. Needs solid_train_aann.';

CREATE PROCEDURE @extschema@.solid_impute_table(
    relation regclass, target text, name text DEFAULT 'default', draws integer DEFAULT NULL, seed integer DEFAULT NULL,
    everywhere boolean DEFAULT false
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('impute_table', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'name', name, 'draws', draws, 'seed', seed,
        'everywhere', everywhere));
END;
COMMENT ON PROCEDURE @extschema@.solid_impute_table IS 'Writes every row, with its gaps filled, to a new table.';

CREATE OR REPLACE VIEW solid.indexes AS
SELECT relation, s.shape AS network, s.c, s.width AS code_width, s.candidates[1] AS candidates, s.recall, s.rows_used,
       to_regclass('solid.' || prefix || '_sketches') AS side_table,
       pg_total_relation_size(to_regclass('solid.' || prefix || '_sketches')) AS bytes, format, created_at AS built_at,
       ARRAY(SELECT columns[position + 1] FROM unnest(s.alone) position) AS alone
FROM solid._visible,
     jsonb_to_record(settings) s(shape text, c double precision, width integer, candidates integer[], alone integer[],
                                 recall double precision, rows_used bigint)
WHERE kind = 'index' AND format > 1;

CREATE PROCEDURE @extschema@.solid_create_index(
    relation regclass, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL, alone text[] DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('create_index', jsonb_build_object(
        'relation', relation::oid::bigint, 'sample_rows', sample_rows, 'seed', seed, 'alone', alone));
END;
COMMENT ON PROCEDURE @extschema@.solid_create_index IS 'Builds or rebuilds the index behind solid_knn and solid_range.';

CREATE OR REPLACE FUNCTION solid._retire() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    -- A snapshot from before this commit cannot see the new side table, and searches the old one.
    IF TG_RELID = 'solid._parts'::regclass AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                                       AND backend_type <> 'autovacuum worker' AND backend_xmin IS NOT NULL
    ) THEN
        EXECUTE format('LOCK TABLE solid.%1$I, solid.%2$I NOWAIT; DROP TABLE solid.%1$I, solid.%2$I',
                       OLD.prefix || '_sketches', OLD.prefix || '_network');
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR object_in_use OR undefined_table THEN
    RETURN NULL;
END
$$;

DO $$
DECLARE
    fallback regprocedure;
BEGIN
    FOR fallback IN SELECT p.oid FROM pg_proc p JOIN pg_depend d ON (d.classid, d.objid) = (p.tableoid, p.oid)
                    JOIN pg_extension e ON e.oid = d.refobjid AND d.deptype = 'e'
                    WHERE extname = 'solid_pg' AND proname ^@ 'solid_' AND prosrc LIKE '%solid._absent(%'
    LOOP
        EXECUTE format('DROP FUNCTION %s', fallback);
    END LOOP;
END
$$;

DO $do$
DECLARE
    weights text := 'weights jsonb DEFAULT NULL';
    network text := $$t anyelement, name text DEFAULT 'default'$$;
    options text := 'filter text DEFAULT NULL, params text[] DEFAULT NULL, weights jsonb DEFAULT NULL, '
                    'exact boolean DEFAULT false, candidates integer DEFAULT NULL, after jsonb DEFAULT NULL';
    terms text := 'TABLE (attribute text, distance float8, weight float8, source text, contribution float8)';
    estimates text := 'TABLE (attribute text, value text, low float8, high float8, probability float8)';
    neighbours text := 'TABLE (id bigint, distance float8)';
    stub record;
    parameters text;
BEGIN
    FOR stub IN
        SELECT * FROM (VALUES
            ('solid_dist', 'solid_fit', 'float8', 'Distance between a row and a query.',
             ARRAY['t anyelement, q anyelement, ' || weights, 't anyelement, q jsonb, ' || weights]),
            ('solid_explain', 'solid_fit', terms, 'The share of each attribute in solid_dist.',
             ARRAY['t anyelement, q anyelement, ' || weights, 't anyelement, q jsonb, ' || weights]),
            ('solid_embed', 'solid_train_aann', '@extschema:vector@.vector', 'The place of a row on a map.',
             ARRAY[network]),
            ('solid_impute', 'solid_train_aann', 'anyelement', 'A row with its gaps filled.',
             ARRAY[network, 't anyelement, name text, everywhere boolean']),
            ('solid_estimate', 'solid_train_aann', estimates, 'The fill of each gap in a row, and how sure it is.',
             ARRAY[network || ', everywhere boolean DEFAULT false']),
            ('solid_knn', 'solid_create_index', neighbours, 'The k nearest rows.',
             ARRAY['q anyelement, k integer, ' || options, 'q anyelement, query jsonb, k integer, ' || options]),
            ('solid_range', 'solid_create_index', neighbours, 'The rows within a distance.',
             ARRAY['q anyelement, radius float8, ' || options, 'q anyelement, query jsonb, radius float8, ' || options])
        ) s(name, remedy, result, purpose, signatures)
        JOIN (VALUES ('solid_fit', 'similarity model'), ('solid_train_aann', 'network'),
                     ('solid_create_index', 'similarity index')) l(remedy, lack) USING (remedy)
    LOOP
        FOREACH parameters IN ARRAY stub.signatures LOOP
            EXECUTE format(
                'CREATE FUNCTION %1$s.%2$I(%3$s) RETURNS %4$s '
                'LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS %5$L; '
                'COMMENT ON FUNCTION %1$s.%2$I(%6$s) IS %7$L',
                '@extschema@', stub.name, parameters, stub.result,
                format('BEGIN PERFORM solid._absent(pg_typeof($1), %L, %L); END', stub.lack, stub.remedy),
                regexp_replace(parameters, ' DEFAULT [^,]+', '', 'g'), format('%s Needs %s.', stub.purpose, stub.remedy));
        END LOOP;
    END LOOP;
END
$do$;

CREATE OR REPLACE VIEW solid._states AS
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

CREATE FUNCTION solid._encode(relation oid, prefix text, packed bytea) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('the index of %s has format 1', relation::regclass),
        HINT = 'Run CALL solid_maintain() to convert it.';
END
$$;
COMMENT ON FUNCTION solid._encode IS 'Says that an index needs converting.';

CREATE OR REPLACE FUNCTION solid._search(
    relation oid, layout text, packed bytea, texts text[], k integer, radius double precision, filter text,
    params text[], weights double precision[], exact boolean, candidates integer
) RETURNS json
LANGUAGE sql STABLE PARALLEL UNSAFE RETURN solid._encode(relation, NULL, NULL)::json;
COMMENT ON FUNCTION solid._search IS 'Says that an index needs converting.';

DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_catalog.pg_default_acl, aclexplode(defaclacl) a WHERE a.grantee <> defaclrole
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA solid FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA solid FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA solid FROM %s', grantee);
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA solid TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA solid TO PUBLIC;
GRANT SELECT ON solid._usable, solid._owned, solid._altered, solid.models, solid.attributes, solid.factors,
    solid.correlations, solid.networks, solid.network_errors, solid.indexes, solid.status TO PUBLIC;
