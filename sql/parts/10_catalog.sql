\echo Use "CREATE EXTENSION solid_pg CASCADE" to load this file. \quit

-- Names are bound now, so none may resolve to what another role has left in the extension's schema.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA solid;
COMMENT ON SCHEMA solid IS 'The catalog of solid_pg, and the objects that it generates for each table.';

-- Private: settings and payload hold what was learnt from rows, labels included.
CREATE TABLE solid._parts (
    relation regclass NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    prefix text NOT NULL UNIQUE,
    previous text,
    revision uuid NOT NULL DEFAULT pg_catalog.gen_random_uuid(),
    format integer NOT NULL,
    columns text[] NOT NULL,
    attributes jsonb NOT NULL,
    settings jsonb NOT NULL,
    payload bytea,
    changes bigint,
    partitions regclass[] NOT NULL,
    created_at timestamp with time zone NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    imported boolean NOT NULL DEFAULT false,
    -- What solid._survey found when the part was made.
    table_rows double precision,
    quantiles double precision[],
    -- The names that its generated code holds as text: see solid._enum_labels.
    vector_schema text,
    enum_labels jsonb,
    PRIMARY KEY (relation, kind, name)
);
-- With no policy, this holds even against default privileges and GRANT ON ALL TABLES.
ALTER TABLE solid._parts ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE solid._parts IS 'Each model, network and index. Read the views instead.';

CREATE FUNCTION solid._partitions(relation regclass) RETURNS regclass[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    WITH RECURSIVE family(oid) AS (
        SELECT relation::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits, family WHERE inhparent = family.oid
    )
    SELECT oid::regclass FROM family JOIN pg_catalog.pg_class USING (oid) WHERE relkind IN ('r', 'm')
);
COMMENT ON FUNCTION solid._partitions IS 'The local tables that hold a relation''s rows.';

CREATE FUNCTION solid._changes(relation regclass) RETURNS bigint
LANGUAGE sql STABLE PARALLEL RESTRICTED
RETURN (
    SELECT sum(pg_stat_get_tuples_inserted(t) + pg_stat_get_tuples_updated(t) + pg_stat_get_tuples_deleted(t)
               + pg_stat_get_xact_tuples_inserted(t) + pg_stat_get_xact_tuples_updated(t)
               + pg_stat_get_xact_tuples_deleted(t))
    FROM unnest(solid._partitions(relation)) t
);
COMMENT ON FUNCTION solid._changes IS 'Rows written so far, by the statistics; NULL for a view.';

CREATE FUNCTION solid._hides_rows(view regclass) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (
    WITH RECURSIVE source(oid, invoked) AS (
        SELECT view::oid, false
        UNION
        SELECT refobjid, EXISTS (SELECT FROM pg_options_to_table(reloptions)
                                 WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
        FROM source JOIN pg_catalog.pg_class c USING (oid)
        JOIN pg_catalog.pg_rewrite r ON ev_class = c.oid
        JOIN pg_catalog.pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, r.oid, 'pg_class'::regclass)
        WHERE relkind = 'v' AND refobjid <> c.oid
    )
    SELECT FROM source WHERE row_security_active(oid) OR (invoked AND NOT has_table_privilege(oid, 'SELECT'))
);
COMMENT ON FUNCTION solid._hides_rows IS 'Whether the tables under a view may show the caller less than its owner.';

-- Holds nothing that the system catalogs do not show to everyone.
CREATE VIEW solid._usable AS
SELECT relation, kind, name, prefix, columns, partitions,
       -- A backend's copy holds the table's name, so it goes stale when that changes.
       revision::text || (pg_identify_object('pg_class'::regclass, relation, 0)).identity AS revision,
       has_schema_privilege(relnamespace, 'USAGE') AND (has_table_privilege(relation, 'SELECT') OR (
           SELECT count(*) = 0 FROM unnest(columns) c
           WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_attribute
                             WHERE attrelid = relation AND attname = c::name
                               AND has_column_privilege(attrelid, attnum, 'SELECT'))
       )) AS readable,
       CASE relkind WHEN 'v' THEN NOT pg_has_role(relowner, 'USAGE') AND solid._hides_rows(relation)
                    ELSE row_security_active(relation) END AS restricted
FROM solid._parts LEFT JOIN pg_catalog.pg_class ON oid = relation;
COMMENT ON VIEW solid._usable IS 'Each part, and the rights of the caller on its table.';

CREATE VIEW solid._owned AS
SELECT DISTINCT c.oid, relation::text AS label
FROM solid._parts JOIN pg_catalog.pg_class c ON c.oid = relation
WHERE pg_has_role(relowner, 'USAGE')
ORDER BY label;
COMMENT ON VIEW solid._owned IS 'The tables that the caller may maintain.';

-- As with pg_stats, a role sees what was learnt from a table only if it can read those columns in every row.
CREATE VIEW solid._visible WITH (security_barrier) AS
SELECT p.relation, p.kind, p.name, p.prefix, p.format, p.columns, p.attributes, p.settings - 'profiles' AS settings,
       p.changes, p.created_at
FROM solid._parts p JOIN solid._usable u USING (prefix)
WHERE readable AND NOT restricted;
COMMENT ON VIEW solid._visible IS 'The parts whose contents the caller may see.';
