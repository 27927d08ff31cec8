-- Bringing an index in line with its table, after changes that fire no row trigger. It runs no Python.

-- Reading a table runs code that its owner chose, which must not get the rights of a DBA or of a DBA's job. REFRESH is
-- the one way for SQL to become that role in a security-restricted operation, as VACUUM does.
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

-- Grouping compares keys as the primary key does, whatever their type. A sketch has no partition.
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

-- The table's owner does the work, through two views that last for this call. One lets it delete sketches. The other
-- hands rows to the index's own trigger function, which encodes them.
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

-- The primary key holds every partitioning column, so a partition's bounds tell its sketches. Reading the other
-- partitions instead would deadlock with a transaction that truncates one of those.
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

-- Partitions inherit only row triggers.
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
