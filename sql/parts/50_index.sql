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
