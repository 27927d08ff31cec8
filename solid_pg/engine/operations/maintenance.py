"""`solid_maintain`, for one table: refresh what is stale, with the rights of the table's owner."""

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend, caller_path, require_read_committed, value
from solid_pg.engine.db.quoting import jsonb
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import build as index
from solid_pg.engine.index import triggers
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.network import training as networks
from solid_pg.engine.network.settings import NetworkSettings
from solid_pg.engine.operations import fitting, migration, renaming
from solid_pg.errors import UNSUPPORTED, SolidError

# The index comes last, because its swap blocks writers until the commit.
_ORDER = ("network", "model", "index")


def maintain(db: Backend, relation: Relation, force: bool | None) -> None:
    if not catalog.lock(db, relation, wait=False):
        db.notice(f"{relation.label} is held by another run; skipping")
        return
    if migration.due(db, relation):
        return store_again_as_owner(db, relation)
    prefixes = [part.prefix for part in catalog.entries(db, relation.oid)]
    _refresh_as_owner(db, relation, prefixes if force else [])
    for prefix in prefixes[:1]:
        catalog.sweep(db, prefix)


def store_again_as_owner(db: Backend, relation: Relation) -> None:
    """An update or a rename must work even where row-level security hides rows from the owner.

    Nobody else sees it lifted.
    """
    forced = value(db, "SELECT relforcerowsecurity FROM pg_class WHERE oid = $1::oid", str(relation.oid))
    if forced:
        db.rows(f"ALTER TABLE {relation.sql} NO FORCE ROW LEVEL SECURITY")
    _refresh_as_owner(db, relation, [])
    if forced:
        db.rows(f"ALTER TABLE {relation.sql} FORCE ROW LEVEL SECURITY")


def _refresh_as_owner(db: Backend, relation: Relation, prefixes: list[str]) -> None:
    call = f"solid._call('refresh', {jsonb({'relation': relation.oid, 'prefixes': prefixes})})"
    db.elevated(lambda: db.rows("SELECT solid._as_owner($1::oid, $2)", str(relation.oid), call))


def refresh(db: Backend, relation: Relation, prefixes: list[str]) -> None:
    """Make anew these parts and the stale ones, and repair the index. A conversion or a rename is all that is done."""
    relation.require_all_rows()
    catalog.lock(db, relation)
    for fitted in catalog.stored(db, relation.oid, ModelSettings.kind, whole=False):
        db.caller_path = fitted["settings"].get("search_path") or db.caller_path
    if migration.due(db, relation):
        return migration.convert(db, relation)
    if renaming.follow(db, relation):
        return
    states = {
        state["prefix"]: state
        for state in db.rows(
            "SELECT prefix, imported, stale, health FROM solid._states WHERE relation = $1::oid", str(relation.oid)
        )
    }
    for part in sorted(catalog.entries(db, relation.oid), key=lambda part: _ORDER.index(part.kind)):
        state, named = states[part.prefix], f"the {part.kind} {part.name}".rstrip()
        # A refit rebuilds the index, which is then a new part.
        if part not in catalog.entries(db, relation.oid):
            continue
        if part.prefix in prefixes or state["stale"]:
            if state["imported"]:
                db.notice(f"{relation.label}: keeping {named}, which was imported")
            elif not _has_rows(db, relation):
                db.notice(f"{relation.label}: keeping {named}, because there are no rows to learn from")
            elif _redo(db, relation, part):
                db.notice(f"{relation.label}: refreshed {named}")
                continue
        if part.kind == IndexSettings.kind:
            _repair(db, relation, part.prefix, state["health"])


def _has_rows(db: Backend, relation: Relation) -> bool:
    with caller_path(db):
        return bool(value(db, f"SELECT true FROM {relation.sql} OFFSET 1 LIMIT 1"))


def _repair(db: Backend, relation: Relation, prefix: str, health: str) -> None:
    oid = str(relation.oid)
    if health == "misses inheritance children":
        raise SolidError(f"{relation.label} has inheritance children", "Remove them, or drop the index.", UNSUPPORTED)
    if health == "may have missed writes":
        # Elevated, because a partition may have another owner.
        db.elevated(lambda: triggers.attach(db, index.stored(db, relation)))
        db.elevated(lambda: db.rows("SELECT solid._follow_partitions($1)", prefix))
    elif not value(db, "SELECT solid._differs($1::oid, $2, true)", oid, prefix):
        return
    require_read_committed(db, "a repair")
    db.rows(f"LOCK TABLE {relation.sql} IN SHARE MODE")
    db.elevated(lambda: db.rows("SELECT solid._repair($1)", prefix))
    db.notice(f"{relation.label}: repaired the index")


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
