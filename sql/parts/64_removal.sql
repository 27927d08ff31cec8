CREATE PROCEDURE @extschema@.solid_drop(relation regclass) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop', jsonb_build_object('relation', relation::oid::bigint));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop IS 'Drops a table''s model, networks and index.';

CREATE PROCEDURE @extschema@.solid_drop_aann(relation regclass, name text DEFAULT 'default') LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop_network', jsonb_build_object('relation', relation::oid::bigint, 'name', name));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_aann IS 'Drops a network.';

CREATE PROCEDURE @extschema@.solid_drop_index(relation regclass) LANGUAGE sql BEGIN ATOMIC
    SELECT solid._call('drop_index', jsonb_build_object('relation', relation::oid::bigint));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_index IS 'Drops a table''s index and its triggers.';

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
