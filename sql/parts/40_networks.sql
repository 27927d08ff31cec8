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
