\echo Use "CREATE EXTENSION solid_pg CASCADE" to load this file. \quit

-- Names are bound now, so none may resolve to what another role has left in the extension's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA solid;
COMMENT ON SCHEMA solid IS 'The catalog of solid_pg, and the objects that it generates for each table.';

-- Private: settings and payload hold what was learnt from rows, labels included.
CREATE TABLE solid._parts (
    relation regclass NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    prefix text NOT NULL UNIQUE,
    previous text,
    revision uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    format integer NOT NULL,
    columns text[] NOT NULL,
    attributes jsonb NOT NULL,
    settings jsonb NOT NULL,
    payload bytea,
    changes bigint,
    partitions regclass[] NOT NULL,
    created_at timestamp with time zone NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    PRIMARY KEY (relation, kind, name)
);
-- With no policy, this holds even against default privileges and GRANT ON ALL TABLES.
ALTER TABLE solid._parts ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE solid._parts IS 'Each model, network and index. Read the views instead.';
SELECT pg_catalog.pg_extension_config_dump('solid._parts', '');

CREATE FUNCTION solid._partitions(relation regclass) RETURNS regclass[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    WITH RECURSIVE family(oid) AS (
        SELECT relation::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, family WHERE inhparent = family.oid
    )
    SELECT oid::regclass FROM family JOIN pg_catalog.pg_class USING (oid) WHERE relkind IN ('r', 'm')
);
COMMENT ON FUNCTION solid._partitions IS 'The local tables that hold a relation''s rows.';

CREATE FUNCTION solid._changes(relation regclass) RETURNS bigint
LANGUAGE sql STABLE PARALLEL RESTRICTED
RETURN (
    SELECT sum(pg_stat_get_tuples_inserted(t) + pg_stat_get_tuples_updated(t) + pg_stat_get_tuples_deleted(t)
               + pg_stat_get_xact_tuples_inserted(t) + pg_stat_get_xact_tuples_updated(t)
               + pg_stat_get_xact_tuples_deleted(t))
    FROM unnest(solid._partitions(relation)) t
);
COMMENT ON FUNCTION solid._changes IS 'Rows written so far, by the statistics; NULL for a view.';

CREATE FUNCTION solid._hides_rows(view regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (
    WITH RECURSIVE source(oid, invoked) AS (
        SELECT view::oid, false
        UNION
        SELECT refobjid, EXISTS (SELECT FROM pg_options_to_table(reloptions)
                                 WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
        FROM source JOIN pg_catalog.pg_class c USING (oid)
        JOIN pg_catalog.pg_rewrite r ON ev_class = c.oid
        JOIN pg_catalog.pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
        WHERE relkind = 'v' AND refobjid <> c.oid
    )
    SELECT FROM source WHERE row_security_active(oid) OR (invoked AND NOT has_table_privilege(oid, 'SELECT'))
);
COMMENT ON FUNCTION solid._hides_rows IS 'Whether the tables under a view may show the caller less than its owner.';

-- Holds nothing that the system catalogs do not show to everyone.
CREATE VIEW solid._usable AS
SELECT relation, kind, name, prefix, columns, partitions,
       -- A backend's copy holds the table's name, so it goes stale when that changes.
       revision::text || (pg_identify_object('pg_class'::regclass, relation, 0)).identity AS revision,
       has_schema_privilege(relnamespace, 'USAGE') AND (has_table_privilege(relation, 'SELECT') OR (
           SELECT count(*) = 0 FROM unnest(columns) c
           WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_attribute
                             WHERE attrelid = relation AND attname = c::name
                               AND has_column_privilege(attrelid, attnum, 'SELECT'))
       )) AS readable,
       CASE relkind WHEN 'v' THEN NOT pg_has_role(relowner, 'USAGE') AND solid._hides_rows(relation)
                    ELSE row_security_active(relation) END AS restricted
FROM solid._parts LEFT JOIN pg_catalog.pg_class ON oid = relation;
COMMENT ON VIEW solid._usable IS 'Each part, and the rights of the caller on its table.';

CREATE VIEW solid._owned AS
SELECT DISTINCT c.oid, relation::text AS label
FROM solid._parts JOIN pg_catalog.pg_class c ON c.oid = relation
WHERE pg_has_role(relowner, 'USAGE')
ORDER BY label;
COMMENT ON VIEW solid._owned IS 'The tables that the caller may maintain.';

-- As with pg_stats, a role sees what was learnt from a table only if it can read those columns in every row.
CREATE VIEW solid._visible WITH (security_barrier) AS
SELECT p.relation, p.kind, p.name, p.prefix, p.format, p.columns, p.attributes, p.settings - 'profiles' AS settings,
       p.changes, p.created_at
FROM solid._parts p JOIN solid._usable u USING (prefix)
WHERE readable AND NOT restricted;
COMMENT ON VIEW solid._visible IS 'The parts whose contents the caller may see.';

CREATE VIEW solid.models AS
SELECT relation, s.method, s.cordis, s.correlation, s.threshold, jsonb_array_length(attributes) AS attributes,
       s.sample_rows, s.rows_used, s.seed, format, created_at AS fitted_at
FROM solid._visible,
     jsonb_to_record(settings) s(method text, cordis text, correlation text, threshold double precision,
                                 sample_rows bigint, rows_used bigint, seed bigint)
WHERE kind = 'model';
COMMENT ON VIEW solid.models IS 'Each table''s similarity model.';

CREATE VIEW solid.attributes AS
SELECT relation, columns[position] AS attribute, a.metric, a.width AS dimensions, a.scale, a.typical,
       a.weight, a.present, position::integer
FROM solid._visible,
     ROWS FROM (jsonb_to_recordset(attributes) AS (metric text, width integer, scale double precision,
                                                   typical double precision, weight double precision,
                                                   present double precision))
     WITH ORDINALITY a(metric, width, scale, typical, weight, present, position)
WHERE kind = 'model';
COMMENT ON VIEW solid.attributes IS 'Each model''s attributes, and the share of sampled rows that have each.';

CREATE VIEW solid.factors AS
SELECT relation, columns[a + 1] AS attribute, columns[p + 1] AS missing_attribute,
       (correlations -> a -> p)::double precision AS correlation, (f -> 2)::double precision AS factor
FROM solid._visible, jsonb_to_record(settings) s(correlations jsonb, factors jsonb), jsonb_array_elements(factors) f,
     LATERAL (SELECT (f -> 0)::integer, (f -> 1)::integer) pair(a, p)
WHERE kind = 'model';
COMMENT ON VIEW solid.factors IS 'The compatibility factors: how far an attribute stands in for a missing one.';

CREATE VIEW solid.correlations AS
SELECT relation, columns[a] AS attribute, columns[b] AS other, r::double precision AS correlation
FROM solid._visible, jsonb_array_elements(settings -> 'correlations') WITH ORDINALITY x(line, a),
     jsonb_array_elements(line) WITH ORDINALITY y(r, b)
WHERE kind = 'model' AND a <> b;
COMMENT ON VIEW solid.correlations IS 'The CorDiS correlation of every two attributes.';

CREATE VIEW solid.networks AS
SELECT relation, name, s.method, s.shape, s.dims, s.hidden, columns AS attributes, s.rows_used, s.loss, s.seed, format,
       created_at AS trained_at
FROM solid._visible,
     jsonb_to_record(settings) s(method text, shape text, dims integer, hidden integer, rows_used bigint,
                                 loss double precision, seed bigint)
WHERE kind = 'network';
COMMENT ON VIEW solid.networks IS 'Each trained network.';

CREATE VIEW solid.network_errors AS
SELECT relation, name, e.attribute, e.error, e.mean_error
FROM solid._visible, jsonb_to_record(settings) s(errors double precision[], mean_errors double precision[]),
     unnest(columns, errors, mean_errors) e(attribute, error, mean_error)
WHERE kind = 'network';
COMMENT ON VIEW solid.network_errors IS
    'Root mean squared error on held-out values, in scales, of the network and of filling with the mean.';

CREATE VIEW solid.indexes AS
SELECT relation, s.shape AS network, s.c, s.width AS code_width, s.candidates, s.recall, s.rows_used,
       to_regclass('solid.' || prefix || '_codes') AS side_table,
       pg_total_relation_size(to_regclass('solid.' || prefix || '_codes')) AS bytes, format, created_at AS built_at
FROM solid._visible,
     jsonb_to_record(settings) s(shape text, c double precision, width integer, candidates integer,
                                 recall double precision, rows_used bigint)
WHERE kind = 'index';
COMMENT ON VIEW solid.indexes IS 'Each index, what its build chose, and the recall that it measured.';
-- Each of these returns NULL when it fails; solid._checked then raises the error, without a Python traceback.

CREATE FUNCTION solid._failure() RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.failure()
$$;
COMMENT ON FUNCTION solid._failure IS 'The error that Python kept.';

CREATE FUNCTION solid._raise() RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failure jsonb := solid._failure();
    code text := COALESCE(failure ->> 'sqlstate', '22004');
    message text := COALESCE(failure ->> 'message', 'an internal function of solid_pg was given NULL');
    hint text := COALESCE(failure ->> 'hint', 'Nothing was changed.');
BEGIN
    IF failure ? 'detail' THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint, DETAIL = failure ->> 'detail';
    END IF;
    RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
END
$$;
COMMENT ON FUNCTION solid._raise IS 'Raises the error that Python kept.';

CREATE FUNCTION solid._checked(result anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF result IS NULL THEN
        PERFORM solid._raise();
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION solid._checked IS 'Passes on a result from Python, or raises its error.';

CREATE FUNCTION solid._python(job text, arguments jsonb, caller_path text) RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
return plpython.call(plpy, job, arguments, caller_path)
$$;
COMMENT ON FUNCTION solid._python IS 'Runs a job with the rights of its caller.';

CREATE FUNCTION solid._call(job text, arguments jsonb) RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN solid._checked(solid._python(job, arguments, current_setting('search_path')));
COMMENT ON FUNCTION solid._call IS 'Runs a job, and raises its error.';

-- These three take no arguments and run only what Python has set aside for them after checking the user's rights.
CREATE FUNCTION solid._elevated() RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
plpython.run_pending()
$$;
COMMENT ON FUNCTION solid._elevated IS 'Writes the catalog and the generated objects.';

CREATE FUNCTION solid._elevated_read() RETURNS void
LANGUAGE plpython3u STABLE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
plpython.run_pending()
$$;
COMMENT ON FUNCTION solid._elevated_read IS 'Reads the catalog.';

CREATE FUNCTION solid._afresh() RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE AS $$
from solid_pg import plpython
plpython.run_pending()
$$;
COMMENT ON FUNCTION solid._afresh IS 'Repeats a search with a new snapshot.';

CREATE FUNCTION solid._embed(relation oid, name text, layout text, packed bytea) RETURNS real[]
LANGUAGE plpython3u STABLE PARALLEL UNSAFE COST 2000 AS $$
from solid_pg import plpython
return plpython.embed(plpy, relation, name, layout, packed)
$$;
COMMENT ON FUNCTION solid._embed IS 'Embeds a packed row.';

CREATE FUNCTION solid._impute(relation oid, name text, layout text, packed bytea) RETURNS jsonb
LANGUAGE plpython3u STABLE PARALLEL UNSAFE COST 5000 AS $$
from solid_pg import plpython
return plpython.impute(plpy, relation, name, layout, packed)
$$;
COMMENT ON FUNCTION solid._impute IS 'The fills of a packed row.';

CREATE FUNCTION solid._batch(relation oid, name text, layout text, job text, packed bytea[]) RETURNS text[]
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.batch(plpy, relation, name, layout, job, packed)
$$;
COMMENT ON FUNCTION solid._batch IS 'Embeds or imputes packed rows.';

CREATE FUNCTION solid._encode(relation oid, prefix text, packed bytea) RETURNS text
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.encode(plpy, relation, prefix, packed)
$$;
COMMENT ON FUNCTION solid._encode IS 'The code of a packed row, for the triggers.';

CREATE FUNCTION solid._search(
    relation oid, layout text, packed bytea, texts text[], k integer, radius double precision, filter text,
    params text[], weights double precision[], exact boolean, candidates integer
) RETURNS json
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.search(plpy, *args)
$$;
COMMENT ON FUNCTION solid._search IS 'Searches an index with the rights of its caller.';

CREATE FUNCTION solid._versions() RETURNS jsonb
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.versions()
$$;
COMMENT ON FUNCTION solid._versions IS 'The versions of Python and its packages.';
CREATE PROCEDURE @extschema@.solid_fit(
    relation regclass, columns text[] DEFAULT NULL, metrics jsonb DEFAULT NULL, weights jsonb DEFAULT NULL,
    method text DEFAULT NULL, cordis text DEFAULT NULL, correlation text DEFAULT NULL,
    threshold double precision DEFAULT NULL, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('fit', jsonb_build_object(
        'relation', relation::oid::bigint, 'columns', columns, 'metrics', metrics, 'weights', weights,
        'method', method, 'cordis', cordis, 'correlation', correlation, 'threshold', threshold,
        'sample_rows', sample_rows, 'seed', seed));
END;
COMMENT ON PROCEDURE @extschema@.solid_fit IS 'Fits a table''s similarity model and generates its solid_dist.';

CREATE FUNCTION @extschema@.solid_cordis(
    relation regclass, columns text[] DEFAULT NULL, metrics jsonb DEFAULT NULL, cordis text DEFAULT NULL,
    correlation text DEFAULT NULL, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL
) RETURNS TABLE (attribute text, other text, correlation double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE BEGIN ATOMIC
    SELECT * FROM jsonb_to_recordset(solid._call('cordis', jsonb_build_object(
        'relation', relation::oid::bigint, 'columns', columns, 'metrics', metrics, 'cordis', cordis,
        'correlation', $5, 'sample_rows', sample_rows, 'seed', seed)))
        r(attribute text, other text, correlation double precision);
END;
COMMENT ON FUNCTION @extschema@.solid_cordis IS 'The CorDiS correlation of every two attributes. Stores nothing.';

CREATE PROCEDURE @extschema@.solid_drop(relation regclass) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop', jsonb_build_object('relation', relation::oid::bigint));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop IS 'Drops a table''s model, networks and index.';
CREATE PROCEDURE @extschema@.solid_train_aann(
    relation regclass, name text DEFAULT 'default', dims integer DEFAULT NULL, hidden integer DEFAULT NULL,
    columns text[] DEFAULT NULL, method text DEFAULT NULL, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('train', jsonb_build_object(
        'relation', relation::oid::bigint, 'name', name, 'dims', dims, 'hidden', hidden, 'columns', columns,
        'method', method, 'sample_rows', sample_rows, 'seed', seed));
END;
COMMENT ON PROCEDURE @extschema@.solid_train_aann IS 'Trains a masked autoassociative network on a table.';

CREATE PROCEDURE @extschema@.solid_embed_table(
    relation regclass, target text, name text DEFAULT 'default', columns text[] DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('embed_table', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'name', name, 'columns', columns));
END;
COMMENT ON PROCEDURE @extschema@.solid_embed_table IS 'Writes every row''s embedding to a new table.';

CREATE PROCEDURE @extschema@.solid_impute_table(relation regclass, target text, name text DEFAULT 'default')
LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('impute_table', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'name', name));
END;
COMMENT ON PROCEDURE @extschema@.solid_impute_table IS 'Writes every row, with its gaps filled, to a new table.';

CREATE PROCEDURE @extschema@.solid_drop_aann(relation regclass, name text DEFAULT 'default') LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop_network', jsonb_build_object('relation', relation::oid::bigint, 'name', name));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_aann IS 'Drops a network.';
CREATE PROCEDURE @extschema@.solid_create_index(
    relation regclass, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('create_index', jsonb_build_object(
        'relation', relation::oid::bigint, 'sample_rows', sample_rows, 'seed', seed));
END;
COMMENT ON PROCEDURE @extschema@.solid_create_index IS 'Builds or rebuilds the index behind solid_knn and solid_range.';

CREATE PROCEDURE @extschema@.solid_drop_index(relation regclass) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop_index', jsonb_build_object('relation', relation::oid::bigint));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_index IS 'Drops a table''s index and its triggers.';

CREATE FUNCTION @extschema@.solid_evaluate(
    relation regclass, k integer DEFAULT NULL, hidden double precision DEFAULT NULL, sample_rows integer DEFAULT NULL,
    seed integer DEFAULT NULL
) RETURNS TABLE (method text, recall double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE BEGIN ATOMIC
    SELECT * FROM jsonb_to_recordset(solid._call('evaluate', jsonb_build_object(
        'relation', relation::oid::bigint, 'k', k, 'hidden', hidden, 'sample_rows', sample_rows, 'seed', seed)))
        r(method text, recall double precision);
END;
COMMENT ON FUNCTION @extschema@.solid_evaluate IS
    'Hides values of a sample and reports the share of true neighbours that each method finds. Changes nothing.';

-- Searches use a replaced side table until its successor commits, so dropping it any sooner would make them wait.
CREATE FUNCTION solid._retire() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_RELID = 'solid._parts'::regclass THEN
        EXECUTE format('LOCK TABLE solid.%1$I NOWAIT; DROP TABLE solid.%1$I', OLD.prefix || '_codes');
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR object_in_use OR undefined_table THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._retire IS 'Drops a replaced side table, or leaves one in use to solid_maintain.';

CREATE CONSTRAINT TRIGGER _retire AFTER UPDATE OF prefix ON solid._parts INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.kind = 'index' AND OLD.prefix <> NEW.prefix) EXECUTE FUNCTION solid._retire();
-- A table gets its own overloads of these functions. PostgreSQL falls back on the ones here when it has none.

CREATE FUNCTION solid._absent(row_type regtype, lack text, remedy text) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text := regexp_replace(row_type::text, '^public\.', '');
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE reltype = row_type) THEN
        RAISE datatype_mismatch USING MESSAGE = format('expected a row of a table, but got %s', label),
            HINT = 'Pass the alias of a table, or cast the row to the table''s type.';
    END IF;
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no %s', label, lack),
        HINT = format('Run CALL %s(%L).', remedy, label);
END
$$;
COMMENT ON FUNCTION solid._absent IS 'Says what a table lacks.';

DO $do$
DECLARE
    weights text := 'weights jsonb DEFAULT NULL';
    network text := $$t anyelement, name text DEFAULT 'default'$$;
    options text := 'filter text DEFAULT NULL, params text[] DEFAULT NULL, weights jsonb DEFAULT NULL, '
                    'exact boolean DEFAULT false, candidates integer DEFAULT NULL';
    terms text := 'TABLE (attribute text, distance float8, weight float8, source text, contribution float8)';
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
            ('solid_impute', 'solid_train_aann', 'anyelement', 'A row with its gaps filled.', ARRAY[network]),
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
CREATE VIEW solid._states AS
SELECT relation, kind, name, prefix, clock_timestamp() - created_at AS age, rows_changed, drift,
       -- ENABLE TRIGGER does not bring back ALWAYS, so it shows that writes may have been missed.
       CASE WHEN kind = 'index' AND (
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
-- Default privileges may have opened the catalog. A trigger on it would run with the rights of the extension's owner.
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

-- They may also have closed functions, and every role's DDL calls some of these.
GRANT USAGE ON SCHEMA solid TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA solid TO PUBLIC;
REVOKE ALL ON FUNCTION solid._encode FROM PUBLIC;
GRANT SELECT ON solid._usable, solid._owned, solid._altered, solid.models, solid.attributes, solid.factors,
    solid.correlations, solid.networks, solid.network_errors, solid.indexes, solid.status TO PUBLIC;
