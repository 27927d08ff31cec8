-- The name of each generated object starts with its table's tag (14 characters), which starts its part's prefix (23).

-- A client without the extension runs this function's body as a DO block, on a catalog of its own.
CREATE FUNCTION solid._sweep(parts regclass, tag text, wait boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $sweep$
DECLARE
    home oid := (SELECT relnamespace FROM pg_class WHERE oid = parts);
    low name := tag;
    high name := tag || '~';
    live text[];
    former text[];
    searched text[];
    statement text;
    unused regclass;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    -- A snapshot from before a part was stored still searches its forerunner's tables.
    EXECUTE format(
        $$SELECT array_agg(prefix), array_remove(array_agg(previous), NULL),
                 array_agg(previous) FILTER (WHERE previous IS NOT NULL AND (created_at >= now() OR EXISTS (
                     SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                     AND backend_type IS DISTINCT FROM 'autovacuum worker' AND age(backend_xmin) >= age(p.xmin))))
          FROM %s p WHERE prefix ^@ $1$$, parts) INTO live, former, searched USING tag;
    -- After a schema-only dump, overloads that users' views may need call functions that belong to no part.
    live := live || ARRAY(
        SELECT DISTINCT left(ours.proname, 23) FROM pg_proc ours
        JOIN pg_depend ON (classid, refclassid, refobjid) = (ours.tableoid, ours.tableoid, ours.oid)
        JOIN pg_proc overload ON overload.oid = objid
        WHERE ours.pronamespace = home AND ours.proname BETWEEN low AND high
          AND NOT overload.proname ^@ tag AND overload.proowner = ours.proowner);
    FOR statement IN
        SELECT format('DROP %s %s CASCADE', kind, string_agg(identity, ', ')) FROM (
            SELECT 'FUNCTION', oid::regprocedure::text, proname, pronamespace FROM pg_proc
            UNION ALL
            SELECT 'TYPE', oid::regclass::text, relname, relnamespace FROM pg_class WHERE relkind = 'c'
        ) o(kind, identity, name, namespace)
        WHERE namespace = home AND name BETWEEN low AND high AND NOT name ^@ ANY (live || former)
        GROUP BY kind ORDER BY kind
    LOOP
        EXECUTE statement;
    END LOOP;
    FOR unused IN
        SELECT oid FROM pg_class WHERE relnamespace = home AND relkind = 'r' AND oid <> parts
        AND relname BETWEEN low AND high AND NOT relname ^@ ANY (live || searched) ORDER BY relname DESC
    LOOP
        BEGIN
            EXECUTE format('LOCK TABLE %1$s %2$s; DROP TABLE %1$s', unused, CASE WHEN NOT wait THEN 'NOWAIT' END);
        EXCEPTION WHEN lock_not_available THEN
            IF wait THEN
                RAISE;
            END IF;
        END;
    END LOOP;
END
$sweep$;
COMMENT ON FUNCTION solid._sweep IS
    'Drops a table''s objects that no part needs. Unless told to wait, it leaves a side table that is being read.';

-- Searches use a replaced side table until its successor commits, so dropping it any sooner would make them wait.
CREATE FUNCTION solid._retire() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    -- A snapshot from before this commit cannot see the new side table, and searches the old one.
    IF TG_RELID = 'solid._parts'::regclass AND NOT EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
                                       AND backend_type <> 'autovacuum worker' AND backend_xmin IS NOT NULL
    ) THEN
        EXECUTE format('LOCK TABLE solid.%1$I, solid.%2$I NOWAIT; DROP TABLE solid.%1$I, solid.%2$I',
                       OLD.prefix || '_sketches', OLD.prefix || '_network');
    END IF;
    RETURN NULL;
EXCEPTION WHEN lock_not_available OR object_in_use OR undefined_table THEN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._retire IS 'Drops a replaced side table, or leaves one in use to solid_maintain.';

CREATE CONSTRAINT TRIGGER _retire AFTER UPDATE OF prefix ON solid._parts INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.kind = 'index' AND OLD.prefix <> NEW.prefix) EXECUTE FUNCTION solid._retire();
