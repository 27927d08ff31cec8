"""`solid_maintain`, for one table: refresh what is stale, with the rights of the table's owner."""

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.functions import new_prefix
from solid_pg.engine.db.quoting import ident, jsonb
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import build as index
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.network import training as networks
from solid_pg.engine.network.settings import NetworkSettings
from solid_pg.engine.operations import fitting, migration

# The index comes last, because its swap blocks writers until the commit.
_ORDER = ("network", "model", "index")


def maintain(db: Backend, relation: Relation, force: bool | None) -> None:
    if not catalog.lock(db, relation, wait=False):
        db.notice(f"{relation.label} is held by another run; skipping")
        return
    if migration.due(db, relation):
        return _convert_as_owner(db, relation)
    # Elevated, because row-level security can hide a table's state from its own owner.
    states = db.elevated(
        lambda: db.rows("SELECT prefix, health FROM solid._states WHERE relation = $1::oid", str(relation.oid))
    )
    if due := [state["prefix"] for state in states if force or state["health"] != "ok"]:
        refresh_as_owner(db, relation, due)
    if states:
        catalog.sweep(db, states[0]["prefix"])


def _convert_as_owner(db: Backend, relation: Relation) -> None:
    """An update must work even where row-level security hides rows from the owner. Nobody else sees it lifted."""
    forced = value(db, "SELECT relforcerowsecurity FROM pg_class WHERE oid = $1::oid", str(relation.oid))
    if forced:
        db.rows(f"ALTER TABLE {relation.sql} NO FORCE ROW LEVEL SECURITY")
    refresh_as_owner(db, relation, [])
    if forced:
        db.rows(f"ALTER TABLE {relation.sql} FORCE ROW LEVEL SECURITY")


def refresh_as_owner(db: Backend, relation: Relation, prefixes: list[str]) -> None:
    """Reading a table runs code that its owner chose, which must not get the rights of a DBA or of a DBA's job.

    REFRESH is the one way for SQL to become that role in a security-restricted operation, as VACUUM does.
    """
    owner = value(db, "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::oid", str(relation.oid))
    view = ident(db.schema, f"{new_prefix()}_refresh")
    arguments = jsonb({"relation": relation.oid, "prefixes": prefixes})

    def run() -> None:
        db.rows(f"CREATE MATERIALIZED VIEW {view} AS SELECT solid._call('refresh', {arguments}) WITH NO DATA")
        db.rows(f"ALTER MATERIALIZED VIEW {view} OWNER TO {owner}")
        db.rows("SET CONSTRAINTS solid._retire IMMEDIATE")  # REFRESH allows no deferred trigger.
        db.rows(f"REFRESH MATERIALIZED VIEW {view}")
        db.rows(f"DROP MATERIALIZED VIEW {view}")

    db.elevated(run)


def refresh(db: Backend, relation: Relation, prefixes: list[str]) -> None:
    """Make these parts anew, and bring an index in line with the table's partitions."""
    relation.require_owner()
    relation.require_all_rows()
    if migration.due(db, relation):
        migration.convert(db, relation)
    for part in sorted(catalog.entries(db, relation.oid), key=lambda part: _ORDER.index(part.kind)):
        # A refit rebuilds the index, which is then a new part.
        if part.prefix in prefixes and part in catalog.entries(db, relation.oid) and _redo(db, relation, part):
            db.notice(f"{relation.label}: refreshed the {part.kind} {part.name}".rstrip())
    if value(db, "SELECT true FROM solid._altered WHERE relation = $1::oid AND repartitioned", str(relation.oid)):
        index.reconcile(db, relation)


def _redo(db: Backend, relation: Relation, part: catalog.Entry) -> bool:
    if part.kind == NetworkSettings.kind:
        networks.retrain(db, relation, catalog.require(db, relation, NetworkSettings, part.name))
        return True
    fitted = catalog.require(db, relation, ModelSettings)
    if part.kind == ModelSettings.kind:
        fitting.fit(db, relation, **distance.options(relation, fitted))
    elif fitted.settings.method == "default":
        index.recreate(db, relation, catalog.require(db, relation, IndexSettings))
    else:
        db.notice(f"{relation.label}: the index cannot be rebuilt while the model has the paper's method")
        return False
    return True
