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
