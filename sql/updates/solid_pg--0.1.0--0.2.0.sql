\echo Use "ALTER EXTENSION solid_pg UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;
DROP FUNCTION solid._encode;
DROP EVENT TRIGGER solid_pg_after_alter;
DROP EVENT TRIGGER solid_pg_after_drop;
DROP VIEW solid.status;
DROP VIEW solid._states;
DROP VIEW solid._altered;
ALTER TABLE solid._parts
    ADD imported boolean NOT NULL DEFAULT false,
    ADD table_rows double precision,
    ADD quantiles double precision[],
    ADD vector_schema text,
    ADD enum_labels jsonb;
-- The one way to take a table out of the extension's dump.
ALTER EXTENSION solid_pg DROP TABLE solid._parts;
ALTER EXTENSION solid_pg ADD TABLE solid._parts;
DROP FUNCTION solid._broken;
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
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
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

CREATE PROCEDURE @extschema@.solid_join(
    relation regclass, target text, k integer DEFAULT NULL, radius double precision DEFAULT NULL,
    queries regclass DEFAULT NULL, filter text DEFAULT NULL, query_filter text DEFAULT NULL, same text[] DEFAULT NULL,
    one_to_one boolean DEFAULT false, weights jsonb DEFAULT NULL, exact boolean DEFAULT false
) LANGUAGE sql SET extra_float_digits = 1 BEGIN ATOMIC
    SELECT solid._call('join', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'k', k, 'radius', radius, 'queries', queries::oid::bigint,
        'filter', filter, 'query_filter', query_filter, 'same', same, 'one_to_one', one_to_one, 'weights', weights,
        'exact', exact));
END;
COMMENT ON PROCEDURE @extschema@.solid_join IS 'Writes the nearest rows of many queries to a new table.';

CREATE PROCEDURE @extschema@.solid_duplicates(
    relation regclass, target text, radius double precision DEFAULT NULL, same text[] DEFAULT NULL,
    filter text DEFAULT NULL, weights jsonb DEFAULT NULL, exact boolean DEFAULT false
) LANGUAGE sql SET extra_float_digits = 1 BEGIN ATOMIC
    SELECT solid._call('duplicates', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'radius', radius, 'same', same, 'filter', filter,
        'weights', weights, 'exact', exact));
END;
COMMENT ON PROCEDURE @extschema@.solid_duplicates IS 'Writes the groups of rows that describe the same thing to a new table.';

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

CREATE FUNCTION solid._sweep(parts regclass, tag text, wait boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $sweep$
DECLARE
    home oid := (SELECT relnamespace FROM pg_class WHERE oid = parts);
    low name := tag;
    high name := tag || '~';
    live text[];
    former text[];
    searched text[];
    statement text;
    unused regclass;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    -- A snapshot from before a part was stored still searches its forerunner's tables.
    EXECUTE format(
        $$SELECT array_agg(prefix), array_remove(array_agg(previous), NULL),
                 array_agg(previous) FILTER (WHERE previous IS NOT NULL AND (created_at >= now() OR EXISTS (
                     SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                     AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) >= age(p.xmin))))
          FROM %s p WHERE prefix ^@ $1$$, parts) INTO live, former, searched USING tag;
    -- After a schema-only dump, overloads that users' views may need call functions that belong to no part.
    live := live || ARRAY(
        SELECT DISTINCT left(ours.proname, 23) FROM pg_proc ours
        JOIN pg_depend ON (classid, refclassid, refobjid) = (ours.tableoid, ours.tableoid, ours.oid)
        JOIN pg_proc overload ON overload.oid = objid
        WHERE ours.pronamespace = home AND ours.proname BETWEEN low AND high
          AND NOT overload.proname ^@ tag AND overload.proowner = ours.proowner);
    FOR statement IN
        SELECT format('DROP %s %s CASCADE', kind, string_agg(identity, ', ')) FROM (
            SELECT 'FUNCTION', oid::regprocedure::text, proname, pronamespace FROM pg_proc
            UNION ALL
            SELECT 'TYPE', oid::regclass::text, relname, relnamespace FROM pg_class WHERE relkind = 'c'
        ) o(kind, identity, name, namespace)
        WHERE namespace = home AND name BETWEEN low AND high AND NOT name ^@ ANY (live || former)
        GROUP BY kind ORDER BY kind
    LOOP
        EXECUTE statement;
    END LOOP;
    FOR unused IN
        SELECT oid FROM pg_class WHERE relnamespace = home AND relkind = 'r' AND oid <> parts
        AND relname BETWEEN low AND high AND NOT relname ^@ ANY (live || searched) ORDER BY relname DESC
    LOOP
        BEGIN
            EXECUTE format('LOCK TABLE %1$s %2$s; DROP TABLE %1$s', unused, CASE WHEN NOT wait THEN 'NOWAIT' END);
        EXCEPTION WHEN lock_not_available THEN
            IF wait THEN
                RAISE;
            END IF;
        END;
    END LOOP;
END
$sweep$;
COMMENT ON FUNCTION solid._sweep IS
    'Drops a table''s objects that no part needs. Unless told to wait, it leaves a side table that is being read.';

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

CREATE FUNCTION solid._label(relation regclass) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN regexp_replace(relation::text, '^public\.', '');
COMMENT ON FUNCTION solid._label IS 'A table''s name as the user would write it, for messages.';

CREATE FUNCTION solid._overloads(relation regclass, kind text) RETURNS regprocedure[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    SELECT p.oid::regprocedure FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_class c ON proargtypes[0] = reltype
    JOIN pg_catalog.pg_extension ON extname = 'solid_pg' AND extnamespace = pronamespace
    WHERE c.oid = relation AND proname = ANY (CASE kind
        WHEN 'model' THEN '{solid_dist,solid_explain}'::name[]
        WHEN 'network' THEN '{solid_embed,solid_impute,solid_estimate}'
        WHEN 'index' THEN '{solid_knn,solid_range,solid_knn_format1,solid_range_format1}' END)
);
COMMENT ON FUNCTION solid._overloads IS 'The functions that a table has for users, by the kind of part.';

CREATE FUNCTION solid._drop_overloads(relation regclass, kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overloads text := array_to_string(solid._overloads(relation, kind), ', ');
BEGIN
    IF overloads <> '' THEN
        EXECUTE format('DROP FUNCTION %s', overloads);
    END IF;
END
$$;
COMMENT ON FUNCTION solid._drop_overloads IS 'Drops them. PostgreSQL refuses if a user''s view needs one.';

CREATE FUNCTION solid._remove(gone solid._parts) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    IF gone.kind = 'index' AND EXISTS (SELECT FROM pg_class WHERE oid = gone.relation) THEN
        -- Dropping the triggers takes this lock. Taking it first keeps to the order in which searches lock.
        EXECUTE format('LOCK TABLE %s', gone.relation);
    END IF;
    DELETE FROM solid._parts WHERE prefix = gone.prefix;
    IF NOT EXISTS (SELECT FROM solid._parts WHERE (relation, kind) = (gone.relation, gone.kind)) THEN
        PERFORM solid._drop_overloads(gone.relation, gone.kind);
    ELSE
        -- The other networks' overloads name two of this one's functions, which stay as stubs that need no column.
        FOR statement IN
            SELECT CASE substr(proname, 25) WHEN 'pack' THEN format(stub, 'bytea RETURN NULL::bytea')
                                            WHEN 'merge' THEN format(stub, 'jsonb RETURN fills')
                                            ELSE format('DROP FUNCTION %s', oid::regprocedure) END
            FROM pg_proc, format('CREATE OR REPLACE FUNCTION solid.%I(%s) RETURNS %%s', proname,
                                 replace(pg_get_function_arguments(oid), '%', '%%')) stub
            WHERE pronamespace = 'solid'::regnamespace AND proname ^@ gone.prefix
        LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
    IF gone.kind = 'index' THEN
        PERFORM solid._watch(gone.partitions);
    END IF;
    PERFORM solid._sweep('solid._parts', left(gone.prefix, 14), true);
END
$$;
COMMENT ON FUNCTION solid._remove IS 'Deletes a part and drops its objects.';

CREATE FUNCTION solid._remove_leftovers(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tags text[] := ARRAY(SELECT DISTINCT left(proname, 14) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
                         WHERE c.oid = target AND pronamespace = 'solid'::regnamespace AND proname ^@ 'solid_');
BEGIN
    IF tags <> '{}' THEN
        PERFORM solid._drop_overloads(target, kind) FROM unnest('{index,network,model}'::text[]) kind;
        PERFORM solid._watch(solid._partitions(target));
        PERFORM solid._sweep('solid._parts', tag, true) FROM unnest(tags) tag;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._remove_leftovers IS 'Drops the objects that a dump of the schema alone left without parts.';

CREATE TABLE solid._removals (relation regclass, kind text, name text);
COMMENT ON TABLE solid._removals IS 'Takes requests to remove one part, or without a kind all of a table''s.';

CREATE FUNCTION solid._check_removal() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text := solid._label(NEW.relation);
    owned boolean := (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = NEW.relation);
BEGIN
    IF owned IS NULL THEN
        RAISE undefined_table USING MESSAGE = 'relation does not exist', HINT = 'Pass the name of a table or view.';
    ELSIF NOT owned THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', label),
            HINT = 'Run this as the role that owns it.';
    END IF;
    -- The same lock as catalog.lock takes in Python.
    PERFORM pg_advisory_xact_lock(x'536F6C69'::integer, NEW.relation::oid::integer);
    IF EXISTS (SELECT FROM solid._usable
               WHERE relation = NEW.relation AND (NEW.kind IS NULL OR (kind, name) = (NEW.kind, NEW.name))) THEN
        RETURN NEW;
    ELSIF NEW.kind = 'index' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no similarity index', label),
            HINT = format('Run CALL solid_create_index(%L).', label);
    ELSIF NEW.kind = 'network' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no network named "%s"', label, NEW.name),
            HINT = format('Run CALL solid_train_aann(%L).', label);
    END IF;
    RAISE NOTICE '% has no model, network or index; skipping', label;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION solid._check_removal IS 'Refuses a request unless the caller owns the table and the part exists.';

CREATE FUNCTION solid._do_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part solid._parts;
BEGIN
    IF TG_RELID <> 'solid._removals'::regclass THEN
        RAISE insufficient_privilege USING MESSAGE = 'this function is internal to solid_pg';
    END IF;
    FOR part IN SELECT * FROM solid._parts
                WHERE relation = NEW.relation AND (NEW.kind IS NULL OR (kind, name) = (NEW.kind, NEW.name)) ORDER BY kind
    LOOP
        PERFORM solid._remove(part);
    END LOOP;
    IF NEW.kind IS NULL THEN
        PERFORM solid._remove_leftovers(NEW.relation);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._do_removal IS 'Carries out a request that has been checked.';

CREATE TRIGGER _check_removal BEFORE INSERT ON solid._removals FOR EACH ROW EXECUTE FUNCTION solid._check_removal();

CREATE TRIGGER _do_removal BEFORE INSERT ON solid._removals FOR EACH ROW EXECUTE FUNCTION solid._do_removal();
ALTER TABLE solid._removals ENABLE ALWAYS TRIGGER _check_removal, ENABLE ALWAYS TRIGGER _do_removal;

CREATE OR REPLACE PROCEDURE @extschema@.solid_drop(relation regclass) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation);
END;

CREATE OR REPLACE PROCEDURE @extschema@.solid_drop_aann(relation regclass, name text DEFAULT 'default') LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation, 'network', COALESCE(name, 'default'));
END;

CREATE OR REPLACE PROCEDURE @extschema@.solid_drop_index(relation regclass) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation, 'index', '');
END;

CREATE FUNCTION solid._as_owner(relation regclass, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SET CONSTRAINTS solid._retire IMMEDIATE;  -- REFRESH allows no deferred trigger.
    EXECUTE format(
        'CREATE MATERIALIZED VIEW solid.%1$I AS SELECT (%2$s) IS NULL AS done WITH NO DATA; '
        'ALTER MATERIALIZED VIEW solid.%1$I OWNER TO %3$s; REFRESH MATERIALIZED VIEW solid.%1$I; '
        'DROP MATERIALIZED VIEW solid.%1$I',
        '_refresh_' || gen_random_uuid(), expression, (SELECT relowner::regrole FROM pg_class WHERE oid = relation));
END
$$;
COMMENT ON FUNCTION solid._as_owner IS 'Evaluates an expression as a table''s owner.';

CREATE FUNCTION solid._execute(statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE statement;
END
$$;
COMMENT ON FUNCTION solid._execute IS 'Runs a statement with the rights of its caller.';

CREATE FUNCTION solid._differences(index_prefix text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp BEGIN ATOMIC
    SELECT format(
        $$SELECT unnest(array_agg(partition)) AS partition, unnest(array_agg(place)) AS place
          FROM (SELECT t.tableoid, t.ctid, solid.%1$s_digest(solid.%1$s_read(t.*)), %3$s FROM %2$s t
                UNION ALL SELECT NULL, ctid, digest, %4$s FROM solid.%1$s_sketches WHERE digest IS NOT NULL
          ) either(partition, place, digest, %4$s)
          GROUP BY digest, %4$s HAVING count(*) <> 2 OR count(partition) <> 1$$,
        prefix, relation, string_agg('t.' || quote_ident(columns[cardinality(columns) - keys + i]), ', ' ORDER BY i),
        string_agg('key' || i - 1, ', ' ORDER BY i))
    FROM solid._usable,
         LATERAL (SELECT count(*)::integer FROM pg_catalog.pg_attribute
                  WHERE attrelid = to_regclass('solid.' || prefix || '_sketches') AND attname ^@ 'key') k(keys),
         generate_series(1, keys) i
    WHERE prefix = index_prefix GROUP BY prefix, relation;
END;
COMMENT ON FUNCTION solid._differences IS 'A query for the rows without their sketch, and the sketches without their row.';

CREATE FUNCTION solid._differs(relation regclass, prefix text, by_row boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    differs boolean;
BEGIN
    EXECUTE CASE WHEN by_row THEN format('SELECT EXISTS (%s)', solid._differences(prefix))
                 ELSE format('SELECT (SELECT count(*) FROM %s) <> count(digest) FROM solid.%I', relation, prefix || '_sketches')
            END INTO differs;
    RETURN differs;
END
$$;
COMMENT ON FUNCTION solid._differs IS 'Whether an index differs from its table: by each key and digest, or by count.';

CREATE FUNCTION solid._repair(index_prefix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    part solid._parts := (SELECT p FROM solid._parts p WHERE prefix = index_prefix);
    fields text := (SELECT string_agg(DISTINCT quote_ident(c), ', ') FROM unnest(part.columns) c);
    stem text := 'solid._repair_' || replace(gen_random_uuid()::text, '-', '');
BEGIN
    EXECUTE format(
        'CREATE VIEW %1$s_out AS SELECT ctid AS place FROM solid.%2$s_sketches; '
        'CREATE VIEW %1$s_in AS SELECT %3$s FROM %4$s; '
        'CREATE TRIGGER encode INSTEAD OF INSERT ON %1$s_in FOR EACH ROW EXECUTE FUNCTION solid.%2$s_follow(); '
        'GRANT SELECT, DELETE ON %1$s_out TO %5$s; GRANT INSERT ON %1$s_in TO %5$s',
        stem, index_prefix, fields, part.relation, (SELECT relowner::regrole FROM pg_class WHERE oid = part.relation));
    PERFORM solid._as_owner(part.relation, format('solid._execute(%L)', format(
        $q$WITH wrong AS MATERIALIZED (%2$s),
                deleted AS (DELETE FROM %1$s_out WHERE place IN (SELECT place FROM wrong WHERE partition IS NULL) RETURNING 1)
           INSERT INTO %1$s_in SELECT %3$s FROM %4$s
           WHERE (SELECT count(*) >= 0 FROM deleted) AND (tableoid, ctid) IN (TABLE wrong)$q$,
        stem, solid._differences(index_prefix), fields, part.relation)));
    EXECUTE format('DROP VIEW %1$s_out, %1$s_in', stem);
END
$$;
COMMENT ON FUNCTION solid._repair IS 'Deletes an index''s wrong sketches, and encodes the rows that lack theirs.';

CREATE FUNCTION solid._hidden_from_owner(relation regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT relrowsecurity AND relforcerowsecurity AND NOT (rolsuper OR rolbypassrls)
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_roles r ON r.oid = relowner WHERE c.oid = relation);
COMMENT ON FUNCTION solid._hidden_from_owner IS 'Whether row-level security applies to a table''s owner.';

CREATE FUNCTION solid._clear_partition(part solid._parts, partition regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1 SET DateStyle = 'ISO' AS $$
DECLARE
    keys text := 'solid._repair_' || replace(gen_random_uuid()::text, '-', '');
BEGIN
    EXECUTE format('CREATE VIEW %1$s AS SELECT %2$s FROM solid.%3$s_sketches; GRANT SELECT, DELETE ON %1$s TO %4$s',
        keys, (SELECT string_agg(format('key%s::%s AS %I', position - 1, format_type(atttypid, -1), name), ', ')
               FROM unnest(part.columns[jsonb_array_length(part.attributes) + 1:]) WITH ORDINALITY c(name, position)
               JOIN pg_attribute ON attrelid = part.relation AND attname = c.name::name),
        part.prefix, (SELECT relowner::regrole FROM pg_class WHERE oid = part.relation));
    PERFORM solid._as_owner(part.relation, format('solid._execute(%L)', format(
        'DELETE FROM %s WHERE %s', keys, COALESCE(pg_get_partition_constraintdef(partition), 'true'))));
    EXECUTE format('DROP VIEW %s', keys);
END
$$;
COMMENT ON FUNCTION solid._clear_partition IS 'Deletes the sketches within a partition''s bounds.';

CREATE FUNCTION solid._after_truncate() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part solid._parts;
BEGIN
    FOR part IN SELECT * FROM solid._parts
                WHERE kind = 'index' AND relation IN (SELECT pg_partition_ancestors(TG_RELID)) AND relation <> TG_RELID
                  AND pg_relation_size(to_regclass('solid.' || prefix || '_sketches')) > 0
    LOOP
        -- Another trigger may have written rows already, and the bounds of a table above ours can name any column.
        IF TG_OP = 'TRUNCATE' AND pg_relation_size(TG_RELID) = 0
           AND pg_partition_root(TG_RELID) = part.relation
           AND (SELECT relkind = 'r' FROM pg_class WHERE oid = TG_RELID) THEN
            PERFORM solid._clear_partition(part, TG_RELID);
        ELSIF NOT solid._hidden_from_owner(part.relation) THEN
            PERFORM solid._repair(part.prefix);
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._after_truncate IS 'Deletes the sketches of a truncated partition.';

CREATE FUNCTION solid._watch(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._execute(format(
        CASE WHEN indexed THEN 'CREATE OR REPLACE TRIGGER _solid_pg_truncated AFTER TRUNCATE ON %1$s '
                               'EXECUTE FUNCTION solid._after_truncate(); '
                               'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER _solid_pg_truncated'
             ELSE 'DROP TRIGGER _solid_pg_truncated ON %s' END, c.oid::regclass))
    FROM pg_class c LEFT JOIN pg_trigger ON tgrelid = c.oid AND tgname = '_solid_pg_truncated',
         LATERAL (SELECT EXISTS (SELECT FROM solid._parts WHERE kind = 'index' AND relation <> c.oid
                                 AND relation IN (SELECT pg_partition_ancestors(c.oid)))) i(indexed)
    WHERE c.oid = ANY (tables::oid[]) AND CASE WHEN indexed THEN tgenabled IS DISTINCT FROM 'A' ELSE tgenabled IS NOT NULL END;
END
$$;
COMMENT ON FUNCTION solid._watch IS 'Gives a TRUNCATE trigger to just those of the tables that are indexed partitions.';

CREATE FUNCTION solid._follow_partitions(index_prefix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part solid._parts := (SELECT p FROM solid._parts p WHERE prefix = index_prefix);
    present regclass[] := solid._partitions(part.relation);
    gained_rows boolean := EXISTS (SELECT FROM unnest(present) p WHERE p <> ALL (part.partitions) AND pg_relation_size(p) > 0);
BEGIN
    UPDATE solid._parts SET partitions = present WHERE prefix = index_prefix;
    PERFORM solid._watch(present || part.partitions);
    IF NOT solid._hidden_from_owner(part.relation) THEN
        PERFORM solid._repair(index_prefix) WHERE gained_rows OR NOT part.partitions <@ present;
    ELSIF gained_rows THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('row-level security hides rows of %s from its owner', solid._label(part.relation)),
                  HINT = 'Give the role BYPASSRLS, or lift FORCE ROW LEVEL SECURITY for this transaction.';
    END IF;
END
$$;
COMMENT ON FUNCTION solid._follow_partitions IS 'Follows partitions that came or went. An empty one needs no reading.';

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

CREATE OR REPLACE FUNCTION solid._after_alter() RETURNS event_trigger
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

CREATE FUNCTION solid._remove_broken(prefixes text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    broken solid._parts[] := ARRAY(SELECT p FROM solid._parts p WHERE prefix = ANY (prefixes));
    part solid._parts;
BEGIN
    DELETE FROM solid._parts WHERE prefix = ANY (prefixes);
    -- The overloads of the networks that remain went with the broken one, and only Python can write them again.
    PERFORM solid._call('after_drop', '{}') WHERE EXISTS (
        SELECT FROM solid._parts JOIN unnest(broken) b USING (relation, kind));
    FOREACH part IN ARRAY broken LOOP
        IF EXISTS (SELECT FROM pg_class WHERE oid = part.relation) THEN
            RAISE NOTICE 'dropped the % of % too, because it used what was dropped', part.kind, solid._label(part.relation);
            PERFORM solid._remove(part);
        END IF;
    END LOOP;
    PERFORM solid._sweep('solid._parts', tag, true) FROM (SELECT DISTINCT left(unnest(prefixes), 14)) t(tag);
END
$$;
COMMENT ON FUNCTION solid._remove_broken IS 'Removes the parts that a DROP has cascaded to.';

CREATE OR REPLACE FUNCTION solid._after_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    dropped record;
    label text;
BEGIN
    SELECT array_agg(left(address_names[2], 23)) FILTER (
               WHERE object_type = 'function' AND schema_name = 'solid' AND NOT original) AS prefixes,
           bool_or(object_type = 'function' AND original AND schema_name <> 'solid' AND address_names[2] ^@ 'solid_') AS overload,
           -- A partition's triggers go with it.
           bool_or(object_type = 'trigger' AND address_names[3] = '_solid_pg_write') AS trigger,
           array_agg(format('%I.%I', address_names[1], address_names[2])) FILTER (
               WHERE object_type = 'table constraint' AND TG_TAG <> 'DROP TABLE' AND NOT is_temporary) AS constrained
    INTO dropped FROM pg_event_trigger_dropped_objects();
    IF dropped.prefixes IS NOT NULL THEN
        PERFORM solid._remove_broken(dropped.prefixes);
    END IF;
    -- pg_restore --clean --if-exists drops the objects that its dump names. After a refit those are only the overloads.
    IF dropped.overload AND current_query() ~* '^\s*DROP FUNCTION IF EXISTS' THEN
        PERFORM solid._remove(p) FROM solid._parts p WHERE solid._overloads(relation, kind) = '{}';
    END IF;
    FOREACH label IN ARRAY COALESCE(dropped.constrained, '{}') LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM solid._parts WHERE relation = to_regclass(label));
        CONTINUE WHEN NOT EXISTS (SELECT FROM solid._altered WHERE relation = to_regclass(label) AND rekeyed);
        label := solid._label(label::regclass);
        RAISE dependent_objects_still_exist USING MESSAGE = format('the index of %s needs its primary key', label),
            HINT = format('Run CALL solid_drop_index(%L) first.', label);
    END LOOP;
    IF dropped.trigger AND TG_TAG <> 'ALTER TABLE' THEN
        PERFORM solid._follow_partitions(prefix) FROM solid._altered WHERE repartitioned;
    END IF;
END
$$;

CREATE EVENT TRIGGER solid_pg_after_drop ON sql_drop EXECUTE FUNCTION solid._after_drop();
ALTER EVENT TRIGGER solid_pg_after_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_drop IS 'Keeps solid_pg in step with dropped objects.';

CREATE TABLE solid._dumped (part jsonb NOT NULL);
COMMENT ON TABLE solid._dumped IS 'Stands for the catalog in a dump. Always empty.';

CREATE VIEW solid._dumpable WITH (security_barrier) AS
SELECT to_jsonb(p) AS part FROM solid._parts p JOIN solid._visible USING (prefix);
COMMENT ON VIEW solid._dumpable IS 'The parts that go into the caller''s dump.';

CREATE FUNCTION solid._dump() RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    forbidden text := current_setting('restrict_nonsystem_relation_kind', true);
BEGIN
    PERFORM set_config('restrict_nonsystem_relation_kind', '', true) WHERE forbidden <> '';
    RETURN QUERY SELECT part FROM solid._dumpable;
    PERFORM set_config('restrict_nonsystem_relation_kind', forbidden, true) WHERE forbidden <> '';
END
$$;
COMMENT ON FUNCTION solid._dump IS 'The rows of solid._dumpable, for pg_dump.';

SELECT pg_catalog.pg_extension_config_dump('solid._dumped', 'UNION ALL SELECT solid._dump()');

CREATE FUNCTION solid._restore() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A dump of some schemas lacks the tables of the others.
    IF to_regclass(NEW.part ->> 'relation') IS NOT NULL THEN
        INSERT INTO solid._parts SELECT * FROM jsonb_populate_record(NULL::solid._parts, NEW.part);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._restore IS 'Moves a dumped part to the catalog.';

CREATE TRIGGER _restore BEFORE INSERT ON solid._dumped FOR EACH ROW EXECUTE FUNCTION solid._restore();
ALTER TABLE solid._dumped ENABLE ALWAYS TRIGGER _restore;

CREATE FUNCTION solid._keep_own() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_trigger_depth() = 1 AND EXISTS (
        SELECT FROM pg_stat_activity WHERE pid = pg_backend_pid() AND backend_type ^@ 'logical replication'
    ) THEN
        RETURN NULL;
    END IF;
    RETURN COALESCE(NEW, OLD);
END
$$;
COMMENT ON FUNCTION solid._keep_own IS 'Ignores the changes that a publisher makes to its catalog.';

CREATE TRIGGER _keep_own BEFORE INSERT OR UPDATE OR DELETE ON solid._parts FOR EACH ROW EXECUTE FUNCTION solid._keep_own();
ALTER TABLE solid._parts ENABLE REPLICA TRIGGER _keep_own;

CREATE FUNCTION solid._after_publication() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication name;
BEGIN
    FOR publication IN SELECT pubname FROM pg_event_trigger_ddl_commands() d JOIN pg_publication p ON p.oid = d.objid
                       WHERE puballtables AND EXISTS (SELECT FROM solid._usable WHERE kind = 'index') LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('publication "%s" would include the tables of solid_pg''s indexes', publication),
            DETAIL = 'They get new names at each build, which stops a subscription.',
            HINT = 'Publish FOR TABLES IN SCHEMA public, and any other schemas of yours.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION solid._after_publication IS 'Refuses to publish side tables.';

CREATE EVENT TRIGGER solid_pg_after_publication ON ddl_command_end WHEN TAG IN ('CREATE PUBLICATION')
EXECUTE FUNCTION solid._after_publication();
COMMENT ON EVENT TRIGGER solid_pg_after_publication IS 'Refuses a publication that would stop its subscriptions.';

CREATE FUNCTION solid._trusted(relation regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT pg_has_role(relowner, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user), 'USAGE')
        FROM pg_catalog.pg_class WHERE oid = relation);
COMMENT ON FUNCTION solid._trusted IS 'Whether a table''s owner has all of the caller''s rights.';

CREATE FUNCTION solid._readable(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(relation, 'SELECT') OR row_security_active(relation) THEN
        RETURN false;
    ELSIF solid._trusted(relation) THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM (SELECT unnest(relation || solid._partitions(relation)) UNION SELECT relid FROM pg_partition_tree(relation)) t(oid)
        JOIN pg_depend own ON (own.refclassid, own.refobjid) = ('pg_class'::regclass, t.oid)
        JOIN pg_depend used ON (used.classid, used.objid) = (own.classid, own.objid)
        LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (used.refclassid, used.refobjid)
        JOIN pg_proc f ON f.oid = CASE used.refclassid WHEN 'pg_proc'::regclass THEN used.refobjid ELSE oprcode::oid END
        JOIN pg_roles r ON r.oid = f.proowner
        WHERE own.classid = ANY ('{pg_class,pg_constraint,pg_statistic_ext}'::regclass[]) AND NOT rolsuper);
END
$$;
COMMENT ON FUNCTION solid._readable IS 'Whether the caller can read all of a table, and runs no user''s code by that.';

CREATE FUNCTION solid._sampled_share(relation regclass) RETURNS double precision
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT least(1, 1000.0 * current_setting('block_size')::integer / greatest(sum(pg_relation_size(p)), 1))
        FROM unnest(solid._partitions(relation)) p);
COMMENT ON FUNCTION solid._sampled_share IS 'The share of a table that is 1,000 pages, or 1.';

CREATE FUNCTION solid._as_number(expression text, type regtype) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pg_type := (SELECT t FROM pg_type t WHERE oid = type);
BEGIN
    IF t.typtype = 'd' THEN
        RETURN solid._as_number(expression, t.typbasetype);
    ELSIF t.typcategory = 'A' THEN
        RETURN solid._as_number(format('(%s)[1]', expression), t.typelem);
    END IF;
    RETURN format(CASE
        WHEN type = ANY ('{int2,int4,int8,float4,float8}'::regtype[]) THEN '%s::double precision'
        WHEN type = ANY ('{numeric,money}'::regtype[])
            THEN 'CASE WHEN %1$s IS NOT NULL THEN round(least(greatest(%1$s::numeric, -1e300), 1e300), 100) END::double precision'
        WHEN type = ANY ('{date,timestamp,timestamptz,time,timetz,interval}'::regtype[])
            THEN 'extract(epoch FROM %s)::double precision'
        WHEN t.typtype = 'b' AND t.typname IN ('vector', 'halfvec') THEN '(%s::real[])[1]::double precision'
        WHEN t.typcategory IN ('S', 'B', 'E') THEN 'CASE WHEN %1$s IS NOT NULL THEN hashtext(concat(%1$s) COLLATE "C") END'
        ELSE 'NULLIF(num_nonnulls(%s), 0)' END, expression);
END
$$;
COMMENT ON FUNCTION solid._as_number IS 'SQL for a number that stands for a value: itself, its first element or its hash.';

CREATE FUNCTION solid._survey(relation regclass, columns text[], OUT table_rows double precision, OUT quantiles double precision[])
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    share double precision;
    sampled text;
    numbers text;
    summaries text;
BEGIN
    IF row_security_active(relation)
       OR NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p', 'm') AND relispopulated)
       OR EXISTS (SELECT FROM pg_foreign_table WHERE relation IN (SELECT pg_partition_ancestors(ftrelid))) THEN
        RETURN;
    END IF;
    share := solid._sampled_share(relation);
    SELECT string_agg(format($q$COALESCE(%s, 'NaN'::double precision) AS x%s$q$, solid._as_number(quote_ident(name), atttypid), position), ', '),
           string_agg(format('percentile_disc($2) WITHIN GROUP (ORDER BY x%s)', position), ' || ' ORDER BY position)
    INTO numbers, summaries
    FROM unnest(columns) WITH ORDINALITY c(name, position) JOIN pg_attribute ON attrelid = relation AND attname = c.name::name;
    sampled := format('%s TABLESAMPLE %s (100 * $1) REPEATABLE (0)', relation,
                      (SELECT CASE relkind WHEN 'p' THEN 'BERNOULLI' ELSE 'SYSTEM' END FROM pg_class WHERE oid = relation));
    EXECUTE format('SELECT count(*) / $1 FROM %s', sampled) INTO table_rows USING share;
    -- 5,000 rows err by under 0.01, and each further one may have a vector to fetch from TOAST.
    EXECUTE format('SELECT %s FROM (SELECT %s FROM %s WHERE (hashtid(ctid) & 65535) * $3 < 65536 * 5000 OFFSET 0) sampled',
                   summaries, numbers, sampled)
    INTO quantiles
    USING share, ARRAY(SELECT (i - 0.5)::double precision / 50 FROM generate_series(1, 50) i), table_rows * share;
END
$$;
COMMENT ON FUNCTION solid._survey IS 'A local table''s number of rows, and 50 quantiles of each column, from a sample.';

CREATE FUNCTION solid._drift(before double precision[], now double precision[]) RETURNS double precision
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT max(abs(width_bucket(x, a) - width_bucket(x, b))) / 50.0
        FROM generate_series(1, cardinality(before), 50) i,
             LATERAL (SELECT before[i:i + 49], now[i:i + 49] OFFSET 0) c(a, b), unnest(a || b) x
        WHERE x <> 'NaN');
COMMENT ON FUNCTION solid._drift IS 'The largest Kolmogorov-Smirnov distance between the columns of two surveys.';

CREATE VIEW solid._states AS
SELECT relation, kind, name, prefix, imported, stale, clock_timestamp() - v.created_at AS age, drift, large,
       -- The counters start again after a crash or a restore.
       CASE WHEN counted >= v.changes THEN counted - v.changes ELSE counted END AS rows_changed,
       -- ENABLE TRIGGER does not bring back ALWAYS, so it shows that writes may have been missed.
       CASE WHEN v.format < 2 THEN 'needs converting'
            WHEN kind = 'index' AND (
                SELECT count(*) FILTER (WHERE tgrelid = relation) < 3 OR bool_or(tgenabled <> 'A')
                FROM pg_catalog.pg_trigger
                WHERE tgrelid = ANY ((relation || solid._partitions(relation))::oid[]) AND tgname ^@ '_solid_pg_'
            ) THEN 'may have missed writes'
            WHEN kind = 'index' AND EXISTS (
                SELECT FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class ON oid = inhrelid
                WHERE inhparent = relation AND NOT relispartition
            ) THEN 'misses inheritance children'
            WHEN NOT readable THEN 'not checked'
            WHEN kind = 'index' AND solid._differs(relation, prefix, NOT large) THEN 'differs from the table'
            WHEN stale THEN 'stale'
            ELSE 'ok' END AS health
FROM solid._visible v JOIN solid._parts p USING (relation, kind, name, prefix), solid._changes(relation) counted,
     solid._readable(relation) readable,
     solid._survey(CASE WHEN readable THEN relation END, v.columns[:jsonb_array_length(v.attributes)]) now,
     solid._drift(p.quantiles, now.quantiles) drift,
     LATERAL (SELECT solid._sampled_share(relation) < 1,
                     -- A fifth is over four times the sampling error of either figure.
                     NOT imported AND now.table_rows >= 2 AND (
                         (v.settings -> 'rows_used')::bigint = 0 OR drift > 0.2
                         OR abs(now.table_rows - p.table_rows) > 0.2 * p.table_rows)) judged(large, stale);
COMMENT ON VIEW solid._states IS 'The state of each part, by its prefix.';

CREATE VIEW solid.status AS
SELECT relation, kind, NULLIF(name, '') AS name, age, rows_changed, drift, bytes AS index_bytes, health, imported
FROM solid._states LEFT JOIN (SELECT relation, 'index' AS kind, bytes FROM solid.indexes) i USING (relation, kind);
COMMENT ON VIEW solid.status IS 'The age, rows changed since, drift and health of each model, network and index.';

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

CREATE OR REPLACE FUNCTION @extschema@.solid_doctor() RETURNS TABLE (component text, version text, ok boolean, fix text)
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
GRANT SELECT ON solid._usable, solid._owned, solid._states, solid._dumped, solid._dumpable,
    solid.models, solid.attributes, solid.factors, solid.correlations, solid.networks, solid.network_errors,
    solid.indexes, solid.status TO PUBLIC;
GRANT INSERT ON solid._removals TO PUBLIC;
