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
