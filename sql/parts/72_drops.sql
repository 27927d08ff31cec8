CREATE FUNCTION solid._remove_broken(prefixes text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    broken solid._parts[] := ARRAY(SELECT p FROM solid._parts p WHERE prefix = ANY (prefixes));
    part solid._parts;
BEGIN
    DELETE FROM solid._parts WHERE prefix = ANY (prefixes);
    -- The overloads of the networks that remain went with the broken one, and only Python can write them again.
    PERFORM solid._call('after_drop', '{}') WHERE EXISTS (
        SELECT FROM solid._parts JOIN unnest(broken) b USING (relation, kind));
    FOREACH part IN ARRAY broken LOOP
        IF EXISTS (SELECT FROM pg_class WHERE oid = part.relation) THEN
            RAISE NOTICE 'dropped the % of % too, because it used what was dropped', part.kind, solid._label(part.relation);
            PERFORM solid._remove(part);
        END IF;
    END LOOP;
    PERFORM solid._sweep('solid._parts', tag, true) FROM (SELECT DISTINCT left(unnest(prefixes), 14)) t(tag);
END
$$;
COMMENT ON FUNCTION solid._remove_broken IS 'Removes the parts that a DROP has cascaded to.';

CREATE FUNCTION solid._after_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    dropped record;
    label text;
BEGIN
    SELECT array_agg(left(address_names[2], 23)) FILTER (
               WHERE object_type = 'function' AND schema_name = 'solid' AND NOT original) AS prefixes,
           bool_or(object_type = 'function' AND original AND schema_name <> 'solid' AND address_names[2] ^@ 'solid_') AS overload,
           -- A partition's triggers go with it.
           bool_or(object_type = 'trigger' AND address_names[3] = '_solid_pg_write') AS trigger,
           array_agg(format('%I.%I', address_names[1], address_names[2])) FILTER (
               WHERE object_type = 'table constraint' AND TG_TAG <> 'DROP TABLE' AND NOT is_temporary) AS constrained
    INTO dropped FROM pg_event_trigger_dropped_objects();
    IF dropped.prefixes IS NOT NULL THEN
        PERFORM solid._remove_broken(dropped.prefixes);
    END IF;
    -- pg_restore --clean --if-exists drops the objects that its dump names. After a refit those are only the overloads.
    IF dropped.overload AND current_query() ~* '^\s*DROP FUNCTION IF EXISTS' THEN
        PERFORM solid._remove(p) FROM solid._parts p WHERE solid._overloads(relation, kind) = '{}';
    END IF;
    FOREACH label IN ARRAY COALESCE(dropped.constrained, '{}') LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM solid._parts WHERE relation = to_regclass(label));
        CONTINUE WHEN NOT EXISTS (SELECT FROM solid._altered WHERE relation = to_regclass(label) AND rekeyed);
        label := solid._label(label::regclass);
        RAISE dependent_objects_still_exist USING MESSAGE = format('the index of %s needs its primary key', label),
            HINT = format('Run CALL solid_drop_index(%L) first.', label);
    END LOOP;
    IF dropped.trigger AND TG_TAG <> 'ALTER TABLE' THEN
        PERFORM solid._follow_partitions(prefix) FROM solid._altered WHERE repartitioned;
    END IF;
END
$$;
COMMENT ON FUNCTION solid._after_drop IS
    'Removes what a CASCADE has broken, guards the key of an indexed table, and follows dropped partitions.';

CREATE EVENT TRIGGER solid_pg_after_drop ON sql_drop EXECUTE FUNCTION solid._after_drop();
ALTER EVENT TRIGGER solid_pg_after_drop ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER solid_pg_after_drop IS 'Keeps solid_pg in step with dropped objects.';
