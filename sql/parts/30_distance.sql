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
       a.weight, a.present, position::integer, a.parameter, COALESCE(a.placeholders, '[]') AS missing
FROM solid._visible,
     ROWS FROM (jsonb_to_recordset(attributes) AS (metric text, width integer, scale double precision,
                                                   typical double precision, weight double precision,
                                                   present double precision, parameter jsonb, placeholders jsonb))
     WITH ORDINALITY a(metric, width, scale, typical, weight, present, parameter, placeholders, position)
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
