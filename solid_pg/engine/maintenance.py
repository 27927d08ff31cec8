"""`solid_maintain`, for one table: refresh what is stale, with the rights of the table's owner."""

from solid_pg.engine import catalog, fitting, index, networks
from solid_pg.engine.catalog import SCHEMA, Part
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import new_prefix
from solid_pg.engine.quoting import ident, jsonb
from solid_pg.engine.relation import Relation

_FIT_OPTIONS = ("method", "cordis", "correlation", "threshold", "sample_rows", "seed")
_NETWORK_OPTIONS = ("dims", "hidden", "method", "sample_rows", "seed")


def maintain(db: Backend, relation: Relation, force: bool) -> None:
    if not catalog.lock(db, relation, wait=False):
        db.notice(f"{relation.label} is held by another run; skipping")
        return
    owner = value(db, "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::oid", str(relation.oid))
    view = ident(SCHEMA, f"{new_prefix()}_refresh")
    arguments = jsonb({"relation": relation.oid, "force": bool(force)})

    def as_owner() -> None:
        # Reading the table runs code that its owner chose. REFRESH is the one way for SQL to become that role in a
        # security-restricted operation, as VACUUM does, so that this code never gets the rights of the DBA's job.
        db.rows(f"CREATE MATERIALIZED VIEW {view} AS SELECT solid._call('refresh', {arguments}) WITH NO DATA")
        db.rows(f"ALTER MATERIALIZED VIEW {view} OWNER TO {owner}")
        db.rows(f"REFRESH MATERIALIZED VIEW {view}")
        db.rows(f"DROP MATERIALIZED VIEW {view}")

    db.elevated(as_owner)


def refresh(db: Backend, relation: Relation, force: bool) -> None:
    catalog.lock(db, relation)
    parts = catalog.read(db, relation.oid, whole=False)
    states = db.rows("SELECT prefix FROM solid._states WHERE relation = $1::oid AND health <> 'ok'", str(relation.oid))
    stale = {row["prefix"] for row in states}
    for part in parts:
        # A refit rebuilds the index, which is then a new part.
        if (force or part.prefix in stale) and value(
            db, "SELECT true FROM solid._usable WHERE prefix = $1", part.prefix
        ):
            index.require_all_rows(relation)
            _redo(db, relation, part)
            db.notice(f"{relation.label}: refreshed the {part.kind} {part.name}".rstrip())
    for part in parts[:1]:
        catalog.sweep(db, part.prefix)


def _redo(db: Backend, relation: Relation, part: Part) -> None:
    settings = part.settings
    if part.kind == "index":
        index.create(db, relation, settings["sample_rows"], settings["seed"])
    elif part.kind == "network":
        options = {key: settings[key] for key in _NETWORK_OPTIONS}
        networks.train(db, relation, name=part.name, columns=part.columns, **options)
    else:
        attributes = part.attributes(relation)
        fitting.fit(
            db,
            relation,
            columns=part.columns,
            metrics={attribute.name: attribute.metric for attribute in attributes},
            weights={attribute.name: attribute.weight for attribute in attributes},
            **{key: settings[key] for key in _FIT_OPTIONS},
        )
