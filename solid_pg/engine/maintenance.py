"""`solid_maintain`, for one table: refresh what is stale, with the rights of the table's owner."""

from solid_pg.engine import catalog, fitting, index, networks
from solid_pg.engine.catalog import SCHEMA, Part
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import new_prefix
from solid_pg.engine.quoting import ident, jsonb
from solid_pg.engine.relation import Relation

# The index comes last, because its swap blocks writers until the commit.
_ORDER = ("network", "model", "index")
_FIT_OPTIONS = ("method", "cordis", "correlation", "threshold", "sample_rows", "seed")
_NETWORK_OPTIONS = ("dims", "hidden", "method", "sample_rows", "seed")


def maintain(db: Backend, relation: Relation, force: bool | None) -> None:
    if not catalog.lock(db, relation, wait=False):
        db.notice(f"{relation.label} is held by another run; skipping")
        return
    # Elevated, because row-level security can hide a table's state from its own owner.
    states = db.elevated(
        lambda: db.rows("SELECT prefix, health FROM solid._states WHERE relation = $1::oid", str(relation.oid))
    )
    if due := [state["prefix"] for state in states if force or state["health"] != "ok"]:
        refresh_as_owner(db, relation, due)
    if states:
        catalog.sweep(db, states[0]["prefix"])


def refresh_as_owner(db: Backend, relation: Relation, prefixes: list[str]) -> None:
    """Reading a table runs code that its owner chose, which must not get the rights of a DBA or of a DBA's job.

    REFRESH is the one way for SQL to become that role in a security-restricted operation, as VACUUM does.
    """
    owner = value(db, "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::oid", str(relation.oid))
    view = ident(SCHEMA, f"{new_prefix()}_refresh")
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
    parts = catalog.read(db, relation.oid, whole=False)
    paper = any(part.kind == "model" and part.settings["method"] == "paper" for part in parts)
    for part in sorted(parts, key=lambda part: _ORDER.index(part.kind)):
        # A refit rebuilds the index, which is then a new part.
        if part.prefix in prefixes and value(db, "SELECT true FROM solid._usable WHERE prefix = $1", part.prefix):
            if part.kind == "index" and paper:
                db.notice(f"{relation.label}: the index cannot be rebuilt while the model has the paper's method")
                continue
            _redo(db, relation, part)
            db.notice(f"{relation.label}: refreshed the {part.kind} {part.name}".rstrip())
    if value(db, "SELECT true FROM solid._altered WHERE relation = $1::oid AND repartitioned", str(relation.oid)):
        index.reconcile(db, relation, catalog.require(db, relation, "index"))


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
