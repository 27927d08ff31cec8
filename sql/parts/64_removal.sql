-- Removing a part runs no Python, so that it works while the package is missing or of another version.

CREATE FUNCTION solid._label(relation regclass) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
RETURN regexp_replace(relation::text, '^public\.', '');
COMMENT ON FUNCTION solid._label IS 'A table''s name as the user would write it, for messages.';

CREATE FUNCTION solid._overloads(relation regclass, kind text) RETURNS regprocedure[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    SELECT p.oid::regprocedure FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_class c ON proargtypes[0] = reltype
    JOIN pg_catalog.pg_extension ON extname = 'solid_pg' AND extnamespace = pronamespace
    WHERE c.oid = relation AND proname = ANY (CASE kind
        WHEN 'model' THEN '{solid_dist,solid_explain}'::name[]
        WHEN 'network' THEN '{solid_embed,solid_impute,solid_estimate}'
        WHEN 'index' THEN '{solid_knn,solid_range,solid_knn_format1,solid_range_format1}' END)
);
COMMENT ON FUNCTION solid._overloads IS 'The functions that a table has for users, by the kind of part.';

CREATE FUNCTION solid._drop_overloads(relation regclass, kind text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    overloads text := array_to_string(solid._overloads(relation, kind), ', ');
BEGIN
    IF overloads <> '' THEN
        EXECUTE format('DROP FUNCTION %s', overloads);
    END IF;
END
$$;
COMMENT ON FUNCTION solid._drop_overloads IS 'Drops them. PostgreSQL refuses if a user''s view needs one.';

CREATE FUNCTION solid._remove(gone solid._parts) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    IF gone.kind = 'index' AND EXISTS (SELECT FROM pg_class WHERE oid = gone.relation) THEN
        -- Dropping the triggers takes this lock. Taking it first keeps to the order in which searches lock.
        EXECUTE format('LOCK TABLE %s', gone.relation);
    END IF;
    DELETE FROM solid._parts WHERE prefix = gone.prefix;
    IF NOT EXISTS (SELECT FROM solid._parts WHERE (relation, kind) = (gone.relation, gone.kind)) THEN
        PERFORM solid._drop_overloads(gone.relation, gone.kind);
    ELSE
        -- The other networks' overloads name two of this one's functions, which stay as stubs that need no column.
        FOR statement IN
            SELECT CASE substr(proname, 25) WHEN 'pack' THEN format(stub, 'bytea RETURN NULL::bytea')
                                            WHEN 'merge' THEN format(stub, 'jsonb RETURN fills')
                                            ELSE format('DROP FUNCTION %s', oid::regprocedure) END
            FROM pg_proc, format('CREATE OR REPLACE FUNCTION solid.%I(%s) RETURNS %%s', proname,
                                 replace(pg_get_function_arguments(oid), '%', '%%')) stub
            WHERE pronamespace = 'solid'::regnamespace AND proname ^@ gone.prefix
        LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
    IF gone.kind = 'index' THEN
        PERFORM solid._watch(gone.partitions);
    END IF;
    PERFORM solid._sweep('solid._parts', left(gone.prefix, 14), true);
END
$$;
COMMENT ON FUNCTION solid._remove IS 'Deletes a part and drops its objects.';

CREATE FUNCTION solid._remove_leftovers(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tags text[] := ARRAY(SELECT DISTINCT left(proname, 14) FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
                         WHERE c.oid = target AND pronamespace = 'solid'::regnamespace AND proname ^@ 'solid_');
BEGIN
    IF tags <> '{}' THEN
        PERFORM solid._drop_overloads(target, kind) FROM unnest('{index,network,model}'::text[]) kind;
        PERFORM solid._watch(solid._partitions(target));
        PERFORM solid._sweep('solid._parts', tag, true) FROM unnest(tags) tag;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._remove_leftovers IS 'Drops the objects that a dump of the schema alone left without parts.';

-- A SECURITY DEFINER function cannot tell who called it. So a request is a row that the caller inserts here: a trigger
-- with the caller's rights checks it, and then one with those of the extension's owner carries it out. No row stays.
CREATE TABLE solid._removals (relation regclass, kind text, name text);
COMMENT ON TABLE solid._removals IS 'Takes requests to remove one part, or without a kind all of a table''s.';

CREATE FUNCTION solid._check_removal() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    label text := solid._label(NEW.relation);
    owned boolean := (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = NEW.relation);
BEGIN
    IF owned IS NULL THEN
        RAISE undefined_table USING MESSAGE = 'relation does not exist', HINT = 'Pass the name of a table or view.';
    ELSIF NOT owned THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', label),
            HINT = 'Run this as the role that owns it.';
    END IF;
    -- The same lock as catalog.lock takes in Python.
    PERFORM pg_advisory_xact_lock(x'536F6C69'::integer, NEW.relation::oid::integer);
    IF EXISTS (SELECT FROM solid._usable
               WHERE relation = NEW.relation AND (NEW.kind IS NULL OR (kind, name) = (NEW.kind, NEW.name))) THEN
        RETURN NEW;
    ELSIF NEW.kind = 'index' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no similarity index', label),
            HINT = format('Run CALL solid_create_index(%L).', label);
    ELSIF NEW.kind = 'network' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s has no network named "%s"', label, NEW.name),
            HINT = format('Run CALL solid_train_aann(%L).', label);
    END IF;
    RAISE NOTICE '% has no model, network or index; skipping', label;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION solid._check_removal IS 'Refuses a request unless the caller owns the table and the part exists.';

CREATE FUNCTION solid._do_removal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part solid._parts;
BEGIN
    IF TG_RELID <> 'solid._removals'::regclass THEN
        RAISE insufficient_privilege USING MESSAGE = 'this function is internal to solid_pg';
    END IF;
    FOR part IN SELECT * FROM solid._parts
                WHERE relation = NEW.relation AND (NEW.kind IS NULL OR (kind, name) = (NEW.kind, NEW.name)) ORDER BY kind
    LOOP
        PERFORM solid._remove(part);
    END LOOP;
    IF NEW.kind IS NULL THEN
        PERFORM solid._remove_leftovers(NEW.relation);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION solid._do_removal IS 'Carries out a request that has been checked.';

-- Triggers fire in the order of their names.
CREATE TRIGGER _check_removal BEFORE INSERT ON solid._removals FOR EACH ROW EXECUTE FUNCTION solid._check_removal();
CREATE TRIGGER _do_removal BEFORE INSERT ON solid._removals FOR EACH ROW EXECUTE FUNCTION solid._do_removal();
ALTER TABLE solid._removals ENABLE ALWAYS TRIGGER _check_removal, ENABLE ALWAYS TRIGGER _do_removal;

CREATE PROCEDURE @extschema@.solid_drop(relation regclass) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation);
END;
COMMENT ON PROCEDURE @extschema@.solid_drop IS 'Drops a table''s model, networks and index.';

CREATE PROCEDURE @extschema@.solid_drop_aann(relation regclass, name text DEFAULT 'default') LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation, 'network', COALESCE(name, 'default'));
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_aann IS 'Drops a network.';

CREATE PROCEDURE @extschema@.solid_drop_index(relation regclass) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO solid._removals VALUES (relation, 'index', '');
END;
COMMENT ON PROCEDURE @extschema@.solid_drop_index IS 'Drops a table''s index and its triggers.';
