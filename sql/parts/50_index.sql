CREATE VIEW solid.indexes AS
SELECT relation, s.shape AS network, s.c, s.width AS code_width, s.candidates[1] AS candidates, s.recall, s.rows_used,
       to_regclass('solid.' || prefix || '_sketches') AS side_table,
       pg_total_relation_size(to_regclass('solid.' || prefix || '_sketches')) AS bytes, format, created_at AS built_at,
       ARRAY(SELECT columns[position + 1] FROM unnest(s.alone) position) AS alone
FROM solid._visible,
     jsonb_to_record(settings) s(shape text, c double precision, width integer, candidates integer[], alone integer[],
                                 recall double precision, rows_used bigint)
WHERE kind = 'index' AND format > 1;
COMMENT ON VIEW solid.indexes IS 'Each index, what its build chose, and the recall that it measured.';

CREATE PROCEDURE @extschema@.solid_create_index(
    relation regclass, sample_rows integer DEFAULT NULL, seed integer DEFAULT NULL, alone text[] DEFAULT NULL
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('create_index', jsonb_build_object(
        'relation', relation::oid::bigint, 'sample_rows', sample_rows, 'seed', seed, 'alone', alone));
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
COMMENT ON FUNCTION solid._retire IS 'Drops a replaced side table, or leaves one in use to solid_maintain.';

CREATE CONSTRAINT TRIGGER _retire AFTER UPDATE OF prefix ON solid._parts INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.kind = 'index' AND OLD.prefix <> NEW.prefix) EXECUTE FUNCTION solid._retire();
