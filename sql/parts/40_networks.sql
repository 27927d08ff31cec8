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

-- The body is resolved at each call, so that it finds the table's own overload.
CREATE FUNCTION @extschema@.solid_impute(t anyelement, everywhere boolean) RETURNS anyelement
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT @extschema@.solid_impute(t, 'default'::pg_catalog.text, everywhere)
$$;
COMMENT ON FUNCTION @extschema@.solid_impute(anyelement, boolean) IS
    'A row with its gaps filled by the default network. Needs solid_train_aann.';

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

CREATE PROCEDURE @extschema@.solid_impute_table(
    relation regclass, target text, name text DEFAULT 'default', draws integer DEFAULT NULL, seed integer DEFAULT NULL,
    everywhere boolean DEFAULT false
) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('impute_table', jsonb_build_object(
        'relation', relation::oid::bigint, 'target', target, 'name', name, 'draws', draws, 'seed', seed,
        'everywhere', everywhere));
END;
COMMENT ON PROCEDURE @extschema@.solid_impute_table IS 'Writes every row, with its gaps filled, to a new table.';
