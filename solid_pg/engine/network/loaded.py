"""Networks in a backend's memory, checked against the catalog and the caller's rights on each use."""

from collections import OrderedDict
from dataclasses import dataclass

from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.packing import Packing
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import Part
from solid_pg.engine.db.database import SAFE_PATH, Backend, changed
from solid_pg.engine.db.relation import Relation, describe
from solid_pg.engine.network.settings import NetworkSettings
from solid_pg.errors import NOT_ALLOWED, SERIALIZATION, SolidError
from solid_pg.methods import storage
from solid_pg.methods.network.training import Network

_MOST_LOADED = 16  # bounds a connection's memory
_IS = "OPERATOR(pg_catalog.=)"
_LOOKUP = f"""
SELECT revision, readable, restricted FROM solid._usable
WHERE relation::pg_catalog.oid {_IS} $1::pg_catalog.oid AND kind {_IS} 'network' AND name {_IS} $2
"""


@dataclass(frozen=True)
class Loaded:
    relation: Relation
    part: Part[NetworkSettings]
    coordinates: Coordinates
    network: Network

    def can_fill(self, position: int) -> bool:
        """False for a set, and for an attribute of which training saw no value."""
        profile = self.part.settings.profiles[position]
        return self.coordinates.packing.coded[position].fillable and bool(profile.get("labels", profile))


_loaded: OrderedDict[str, Loaded] = OrderedDict()


def _open(db: Backend, relation: Relation, name: str) -> Loaded:
    part = catalog.require(db, relation, NetworkSettings, name)
    coordinates = Coordinates(db, Packing(part.attributes(relation)), part.settings.profiles)
    return Loaded(relation, part, coordinates, storage.loads(part.payload, Network))


def load(db: Backend, oid: int, name: str | None, layout: str | None = None) -> Loaded:
    """The network that this statement's snapshot sees, under any `search_path`.

    A generated function passes the `layout` that it packs rows in.
    """
    name = name or ""
    found = db.prepared(_LOOKUP, str(oid), name)
    row = found[0] if found else None
    # A network speaks of all rows, so it is closed to a role that sees only some.
    usable = row and row["readable"] and not row["restricted"]
    if not row or not usable or row["revision"] not in _loaded:
        with changed(db.rows, {"search_path": SAFE_PATH}):
            relation = describe(db, oid)
            if not row:
                raise NetworkSettings.absent(relation, name)
            if not usable:
                raise SolidError(
                    f"permission denied for the network of {relation.label}",
                    "It needs SELECT on each of its columns, and on every row.",
                    NOT_ALLOWED,
                )
            _loaded[row["revision"]] = _open(db, relation, name)
        if len(_loaded) > _MOST_LOADED:
            _loaded.popitem(last=False)
    _loaded.move_to_end(row["revision"])
    loaded = _loaded[row["revision"]]
    if layout is not None and layout != loaded.part.settings.layout:
        raise SolidError("the network was replaced during this transaction", "Retry the transaction.", SERIALIZATION)
    return loaded
