"""From a column's entries in `metrics` and `missing` to its attribute."""

from dataclasses import replace

from solid_pg.engine.attributes import kinds, placeholders
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.db.database import Database, caller_path, value
from solid_pg.engine.db.relation import Column, Relation
from solid_pg.errors import WRONG_TYPE, SolidError

_FUNCTION = """
SELECT format('%I.%I', nspname, proname) AS name, provolatile = 'i' AS immutable,
       proparallel = 's' AS parallel
FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace, parse_ident($1) parts
WHERE proname = parts[cardinality(parts)] AND pronargs = 2 AND prokind = 'f' AND NOT proretset
  AND prorettype = ANY ('{int2,int4,int8,float4,float8,numeric}'::regtype[])
  AND CASE cardinality(parts) WHEN 1 THEN nspname = ANY ($3::text[]) AND nspname !~ '^pg_temp'
                              ELSE nspname = parts[1] END
  AND proargtypes[0] = proargtypes[1]
  AND (proargtypes[0] IN ($2::regtype, (SELECT atttypid FROM pg_attribute WHERE attrelid = $4::oid AND attname = $5))
       OR EXISTS (SELECT FROM pg_cast WHERE (castsource, casttarget, castcontext) = ($2::regtype, proargtypes[0], 'i')))
ORDER BY proargtypes[0] <> $2::regtype, array_position($3::text[], nspname::text)
LIMIT 1
"""


def with_metric(db: Database, relation: Relation, column: Column, metric: object) -> Attribute:
    """`metric` is a name, {name: parameter}, or an ordinal's list."""
    parameter = None
    if isinstance(metric, list):
        metric, parameter = "ordinal", metric
    elif isinstance(metric, dict) and len(metric) == 1:
        [(metric, parameter)] = metric.items()
    suitable = list(kinds.metrics_for(column))
    if metric in suitable:
        attribute = kinds.attribute(column, str(metric), parameter=parameter)
        return replace(attribute, width=attribute.declared_width or 1).configured(db)
    signature = f"({column.type_label}, {column.type_label})"
    hint = f"In metrics, give {''.join(f'{name}, ' for name in suitable)}an immutable function{signature} of your own."
    if isinstance(metric, str):
        with caller_path(db):
            schemas = value(db, "SELECT pg_catalog.current_schemas(true)::pg_catalog.text[]")
        for found in db.rows(_FUNCTION, metric, column.sql_type, schemas, str(relation.oid), column.name):
            if not found["immutable"]:
                raise SolidError(f"function {metric}{signature} is not immutable", hint)
            return kinds.attribute(column, found["name"], parallel=found["parallel"], parameter=parameter).configured(
                db
            )
    subject = f'column "{column.name}" of {relation.label}, of type {column.type_label},'
    raise SolidError(f"{subject} has no metric" + ("" if metric is None else f' "{metric}"'), hint, WRONG_TYPE)


def with_missing(db: Database, attribute: Attribute, given: object) -> Attribute:
    """With the placeholders that need no sample. An empty list leaves it none."""
    if given is None:
        return replace(attribute, placeholders=placeholders.default(attribute))
    named = placeholders.parsed(db, attribute, given)
    listed = dict.fromkeys(placeholders.default(attribute) + named) if given else ()
    return replace(attribute, placeholders=list(listed), missing=named if named or not given else None)
