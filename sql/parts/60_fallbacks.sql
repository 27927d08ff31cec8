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

CREATE FUNCTION @extschema@.solid_dist(t anyelement, q anyelement, weights jsonb DEFAULT NULL) RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity model', 'solid_fit');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_dist(anyelement, anyelement, jsonb) IS
    'Distance between a row and a query. Needs solid_fit.';

CREATE FUNCTION @extschema@.solid_explain(t anyelement, q anyelement, weights jsonb DEFAULT NULL) RETURNS
    TABLE (attribute text, distance double precision, weight double precision, source text, contribution double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity model', 'solid_fit');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_explain(anyelement, anyelement, jsonb) IS
    'The share of each attribute in solid_dist. Needs solid_fit.';

CREATE FUNCTION @extschema@.solid_dist(t anyelement, q jsonb, weights jsonb DEFAULT NULL) RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity model', 'solid_fit');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_dist(anyelement, jsonb, jsonb) IS
    'Distance between a row and a query. Needs solid_fit.';

CREATE FUNCTION @extschema@.solid_explain(t anyelement, q jsonb, weights jsonb DEFAULT NULL) RETURNS
    TABLE (attribute text, distance double precision, weight double precision, source text, contribution double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity model', 'solid_fit');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_explain(anyelement, jsonb, jsonb) IS
    'The share of each attribute in solid_dist. Needs solid_fit.';

CREATE FUNCTION @extschema@.solid_embed(t anyelement, name text DEFAULT 'default') RETURNS @extschema:vector@.vector
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'network', 'solid_train_aann');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_embed(anyelement, text) IS
    'The place of a row on a map. Needs solid_train_aann.';

CREATE FUNCTION @extschema@.solid_impute(t anyelement, name text DEFAULT 'default') RETURNS anyelement
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'network', 'solid_train_aann');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_impute(anyelement, text) IS
    'A row with its gaps filled. Needs solid_train_aann.';

CREATE FUNCTION @extschema@.solid_knn(
    q anyelement, k integer, filter text DEFAULT NULL, params text[] DEFAULT NULL,
    weights jsonb DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (id bigint, distance double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity index', 'solid_create_index');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_knn(anyelement, integer, text, text[], jsonb, boolean, integer) IS
    'The k nearest rows. Needs solid_create_index.';

CREATE FUNCTION @extschema@.solid_range(
    q anyelement, radius double precision, filter text DEFAULT NULL, params text[] DEFAULT NULL,
    weights jsonb DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (id bigint, distance double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity index', 'solid_create_index');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_range(anyelement, double precision, text, text[], jsonb, boolean, integer) IS
    'The rows within a distance. Needs solid_create_index.';

CREATE FUNCTION @extschema@.solid_knn(
    q anyelement, query jsonb, k integer, filter text DEFAULT NULL, params text[] DEFAULT NULL,
    weights jsonb DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (id bigint, distance double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity index', 'solid_create_index');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_knn(anyelement, jsonb, integer, text, text[], jsonb, boolean, integer) IS
    'The k nearest rows. Needs solid_create_index.';

CREATE FUNCTION @extschema@.solid_range(
    q anyelement, query jsonb, radius double precision, filter text DEFAULT NULL, params text[] DEFAULT NULL,
    weights jsonb DEFAULT NULL, exact boolean DEFAULT false, candidates integer DEFAULT NULL
) RETURNS TABLE (id bigint, distance double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM solid._absent(pg_catalog.pg_typeof($1), 'similarity index', 'solid_create_index');
END
$$;
COMMENT ON FUNCTION @extschema@.solid_range(anyelement, jsonb, double precision, text, text[], jsonb, boolean, integer) IS
    'The rows within a distance. Needs solid_create_index.';
