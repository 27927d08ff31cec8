-- Dumps and logical replication.

-- pg_dump refuses a table with row-level security, so it is pointed at this empty one, which anyone may read. Its
-- filter adds the parts that the role may see, and on a restore the trigger moves those to the catalog.
CREATE TABLE solid._dumped (part jsonb NOT NULL);
COMMENT ON TABLE solid._dumped IS 'Stands for the catalog in a dump. Always empty.';

CREATE VIEW solid._dumpable WITH (security_barrier) AS
SELECT to_jsonb(p) AS part FROM solid._parts p JOIN solid._visible USING (prefix);
COMMENT ON VIEW solid._dumpable IS 'The parts that go into the caller''s dump.';

-- pg_dump forbids views, lest a user swap one in for a table. This reads only the extension's, and forbids them again.
CREATE FUNCTION solid._dump() RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    forbidden text := current_setting('restrict_nonsystem_relation_kind', true);
BEGIN
    PERFORM set_config('restrict_nonsystem_relation_kind', '', true) WHERE forbidden <> '';
    RETURN QUERY SELECT part FROM solid._dumpable;
    PERFORM set_config('restrict_nonsystem_relation_kind', forbidden, true) WHERE forbidden <> '';
END
$$;
COMMENT ON FUNCTION solid._dump IS 'The rows of solid._dumpable, for pg_dump.';

SELECT pg_catalog.pg_extension_config_dump('solid._dumped', 'UNION ALL SELECT solid._dump()');

CREATE FUNCTION solid._restore() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A dump of some schemas lacks the tables of the others.
    IF to_regclass(NEW.part ->> 'relation') IS NOT NULL THEN
        INSERT INTO solid._parts SELECT * FROM jsonb_populate_record(NULL::solid._parts, NEW.part);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._restore IS 'Moves a dumped part to the catalog.';

CREATE TRIGGER _restore BEFORE INSERT ON solid._dumped FOR EACH ROW EXECUTE FUNCTION solid._restore();
ALTER TABLE solid._dumped ENABLE ALWAYS TRIGGER _restore;

-- FOR ALL TABLES publishes the catalog too. A part is nothing without its functions, so a subscriber keeps its own.
CREATE FUNCTION solid._keep_own() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_trigger_depth() = 1 AND EXISTS (
        SELECT FROM pg_stat_activity WHERE pid = pg_backend_pid() AND backend_type ^@ 'logical replication'
    ) THEN
        RETURN NULL;
    END IF;
    RETURN COALESCE(NEW, OLD);
END
$$;
COMMENT ON FUNCTION solid._keep_own IS 'Ignores the changes that a publisher makes to its catalog.';

CREATE TRIGGER _keep_own BEFORE INSERT OR UPDATE OR DELETE ON solid._parts FOR EACH ROW EXECUTE FUNCTION solid._keep_own();
ALTER TABLE solid._parts ENABLE REPLICA TRIGGER _keep_own;

-- A subscriber stops at the first change to a table that it lacks, and a publication cannot leave one out.
CREATE FUNCTION solid._after_publication() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    publication name;
BEGIN
    FOR publication IN SELECT pubname FROM pg_event_trigger_ddl_commands() d JOIN pg_publication p ON p.oid = d.objid
                       WHERE puballtables AND EXISTS (SELECT FROM solid._usable WHERE kind = 'index') LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('publication "%s" would include the tables of solid_pg''s indexes', publication),
            DETAIL = 'They get new names at each build, which stops a subscription.',
            HINT = 'Publish FOR TABLES IN SCHEMA public, and any other schemas of yours.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION solid._after_publication IS 'Refuses to publish side tables.';

CREATE EVENT TRIGGER solid_pg_after_publication ON ddl_command_end WHEN TAG IN ('CREATE PUBLICATION')
EXECUTE FUNCTION solid._after_publication();
COMMENT ON EVENT TRIGGER solid_pg_after_publication IS 'Refuses a publication that would stop its subscriptions.';
