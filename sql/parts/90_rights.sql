-- Default privileges may have opened the catalog. A trigger on it would run with the rights of the extension's owner.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_catalog.pg_default_acl, aclexplode(defaclacl) a WHERE a.grantee <> defaclrole
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA solid FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA solid FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL FUNCTIONS IN SCHEMA solid FROM %s', grantee);
    END LOOP;
END
$$;

-- They may also have closed functions, and every role's DDL calls some of these.
GRANT USAGE ON SCHEMA solid TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA solid TO PUBLIC;
GRANT SELECT ON solid._usable, solid._owned, solid._states, solid._dumped, solid._dumpable,
    solid.models, solid.attributes, solid.factors, solid.correlations, solid.networks, solid.network_errors,
    solid.indexes, solid.status TO PUBLIC;
GRANT INSERT ON solid._removals TO PUBLIC;
