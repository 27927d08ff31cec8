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
