-- Health is judged from the table itself, because PostgreSQL's counters start again after a crash or a restore.

CREATE FUNCTION solid._trusted(relation regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT pg_has_role(relowner, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = current_user), 'USAGE')
        FROM pg_catalog.pg_class WHERE oid = relation);
COMMENT ON FUNCTION solid._trusted IS 'Whether a table''s owner has all of the caller''s rights.';

-- The planner runs the functions in a table's indexes, constraints and statistics, with the rights of the reader.
CREATE FUNCTION solid._readable(relation regclass) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(relation, 'SELECT') OR row_security_active(relation) THEN
        RETURN false;
    ELSIF solid._trusted(relation) THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM (SELECT unnest(relation || solid._partitions(relation)) UNION SELECT relid FROM pg_partition_tree(relation)) t(oid)
        JOIN pg_depend own ON (own.refclassid, own.refobjid) = ('pg_class'::regclass, t.oid)
        JOIN pg_depend used ON (used.classid, used.objid) = (own.classid, own.objid)
        LEFT JOIN pg_operator o ON (o.tableoid, o.oid) = (used.refclassid, used.refobjid)
        JOIN pg_proc f ON f.oid = CASE used.refclassid WHEN 'pg_proc'::regclass THEN used.refobjid ELSE oprcode::oid END
        JOIN pg_roles r ON r.oid = f.proowner
        WHERE own.classid = ANY ('{pg_class,pg_constraint,pg_statistic_ext}'::regclass[]) AND NOT rolsuper);
END
$$;
COMMENT ON FUNCTION solid._readable IS 'Whether the caller can read all of a table, and runs no user''s code by that.';

-- A sample of 1,000 pages errs by 3% in the count, and 0.02 in a share.
CREATE FUNCTION solid._sampled_share(relation regclass) RETURNS double precision
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT least(1, 1000.0 * current_setting('block_size')::integer / greatest(sum(pg_relation_size(p)), 1))
        FROM unnest(solid._partitions(relation)) p);
COMMENT ON FUNCTION solid._sampled_share IS 'The share of a table that is 1,000 pages, or 1.';

CREATE FUNCTION solid._as_number(expression text, type regtype) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pg_type := (SELECT t FROM pg_type t WHERE oid = type);
BEGIN
    IF t.typtype = 'd' THEN
        RETURN solid._as_number(expression, t.typbasetype);
    ELSIF t.typcategory = 'A' THEN
        RETURN solid._as_number(format('(%s)[1]', expression), t.typelem);
    END IF;
    RETURN format(CASE
        WHEN type = ANY ('{int2,int4,int8,float4,float8}'::regtype[]) THEN '%s::double precision'
        WHEN type = ANY ('{numeric,money}'::regtype[])
            THEN 'CASE WHEN %1$s IS NOT NULL THEN round(least(greatest(%1$s::numeric, -1e300), 1e300), 100) END::double precision'
        WHEN type = ANY ('{date,timestamp,timestamptz,time,timetz,interval}'::regtype[])
            THEN 'extract(epoch FROM %s)::double precision'
        WHEN t.typtype = 'b' AND t.typname IN ('vector', 'halfvec') THEN '(%s::real[])[1]::double precision'
        WHEN t.typcategory IN ('S', 'B', 'E') THEN 'CASE WHEN %1$s IS NOT NULL THEN hashtext(concat(%1$s) COLLATE "C") END'
        ELSE 'NULLIF(num_nonnulls(%s), 0)' END, expression);
END
$$;
COMMENT ON FUNCTION solid._as_number IS 'SQL for a number that stands for a value: itself, its first element or its hash.';

-- Each partition would repeat SYSTEM's choice of pages. NaN stands for NULL, and sorts last.
CREATE FUNCTION solid._survey(relation regclass, columns text[], OUT table_rows double precision, OUT quantiles double precision[])
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    share double precision;
    sampled text;
    numbers text;
    summaries text;
BEGIN
    IF row_security_active(relation)
       OR NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p', 'm') AND relispopulated)
       OR EXISTS (SELECT FROM pg_foreign_table WHERE relation IN (SELECT pg_partition_ancestors(ftrelid))) THEN
        RETURN;
    END IF;
    share := solid._sampled_share(relation);
    SELECT string_agg(format($q$COALESCE(%s, 'NaN'::double precision) AS x%s$q$, solid._as_number(quote_ident(name), atttypid), position), ', '),
           string_agg(format('percentile_disc($2) WITHIN GROUP (ORDER BY x%s)', position), ' || ' ORDER BY position)
    INTO numbers, summaries
    FROM unnest(columns) WITH ORDINALITY c(name, position) JOIN pg_attribute ON attrelid = relation AND attname = c.name::name;
    sampled := format('%s TABLESAMPLE %s (100 * $1) REPEATABLE (0)', relation,
                      (SELECT CASE relkind WHEN 'p' THEN 'BERNOULLI' ELSE 'SYSTEM' END FROM pg_class WHERE oid = relation));
    EXECUTE format('SELECT count(*) / $1 FROM %s', sampled) INTO table_rows USING share;
    -- 5,000 rows err by under 0.01, and each further one may have a vector to fetch from TOAST.
    EXECUTE format('SELECT %s FROM (SELECT %s FROM %s WHERE (hashtid(ctid) & 65535) * $3 < 65536 * 5000 OFFSET 0) sampled',
                   summaries, numbers, sampled)
    INTO quantiles
    USING share, ARRAY(SELECT (i - 0.5)::double precision / 50 FROM generate_series(1, 50) i), table_rows * share;
END
$$;
COMMENT ON FUNCTION solid._survey IS 'A local table''s number of rows, and 50 quantiles of each column, from a sample.';

CREATE FUNCTION solid._drift(before double precision[], now double precision[]) RETURNS double precision
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (SELECT max(abs(width_bucket(x, a) - width_bucket(x, b))) / 50.0
        FROM generate_series(1, cardinality(before), 50) i,
             LATERAL (SELECT before[i:i + 49], now[i:i + 49] OFFSET 0) c(a, b), unnest(a || b) x
        WHERE x <> 'NaN');
COMMENT ON FUNCTION solid._drift IS 'The largest Kolmogorov-Smirnov distance between the columns of two surveys.';

CREATE VIEW solid._states AS
SELECT relation, kind, name, prefix, imported, stale, clock_timestamp() - v.created_at AS age, drift, large,
       -- The counters start again after a crash or a restore.
       CASE WHEN counted >= v.changes THEN counted - v.changes ELSE counted END AS rows_changed,
       -- ENABLE TRIGGER does not bring back ALWAYS, so it shows that writes may have been missed.
       CASE WHEN v.format < 2 THEN 'needs converting'
            WHEN kind = 'index' AND (
                SELECT count(*) FILTER (WHERE tgrelid = relation) < 3 OR bool_or(tgenabled <> 'A')
                FROM pg_catalog.pg_trigger
                WHERE tgrelid = ANY ((relation || solid._partitions(relation))::oid[]) AND tgname ^@ '_solid_pg_'
            ) THEN 'may have missed writes'
            WHEN kind = 'index' AND EXISTS (
                SELECT FROM pg_catalog.pg_inherits JOIN pg_catalog.pg_class ON oid = inhrelid
                WHERE inhparent = relation AND NOT relispartition
            ) THEN 'misses inheritance children'
            WHEN NOT readable THEN 'not checked'
            WHEN kind = 'index' AND solid._differs(relation, prefix, NOT large) THEN 'differs from the table'
            WHEN stale THEN 'stale'
            ELSE 'ok' END AS health
FROM solid._visible v JOIN solid._parts p USING (relation, kind, name, prefix), solid._changes(relation) counted,
     solid._readable(relation) readable,
     solid._survey(CASE WHEN readable THEN relation END, v.columns[:jsonb_array_length(v.attributes)]) now,
     solid._drift(p.quantiles, now.quantiles) drift,
     LATERAL (SELECT solid._sampled_share(relation) < 1,
                     -- A fifth is over four times the sampling error of either figure.
                     NOT imported AND now.table_rows >= 2 AND (
                         (v.settings -> 'rows_used')::bigint = 0 OR drift > 0.2
                         OR abs(now.table_rows - p.table_rows) > 0.2 * p.table_rows)) judged(large, stale);
COMMENT ON VIEW solid._states IS 'The state of each part, by its prefix.';

CREATE VIEW solid.status AS
SELECT relation, kind, NULLIF(name, '') AS name, age, rows_changed, drift, bytes AS index_bytes, health, imported
FROM solid._states LEFT JOIN (SELECT relation, 'index' AS kind, bytes FROM solid.indexes) i USING (relation, kind);
COMMENT ON VIEW solid.status IS 'The age, rows changed since, drift and health of each model, network and index.';
