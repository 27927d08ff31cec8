"""Networks and indexes in a backend's memory, checked against the catalog and the caller's rights on each use."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from solid_pg.engine import catalog
from solid_pg.engine.catalog import Part
from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.database import SAFE_PATH, Backend, T, changed
from solid_pg.engine.packing import Packing
from solid_pg.engine.relation import Key, Relation, describe, primary_key
from solid_pg.errors import NOT_ALLOWED, SERIALIZATION, SolidError
from solid_pg.methods import storage

_MOST_LOADED = 16
_IS = "OPERATOR(pg_catalog.=)"
_LOOKUP = f"""
SELECT revision, prefix, readable, restricted FROM solid._usable
WHERE relation::pg_catalog.oid {_IS} $1::pg_catalog.oid AND kind {_IS} $2 AND name {_IS} $3
"""


@dataclass(frozen=True)
class Loaded:
    relation: Relation
    part: Part
    coordinates: Coordinates
    model: Any
    """A Network, or an index's Coder."""
    key: Key | None
    _derived: dict[object, Any] = field(default_factory=dict)

    def derived(self, work: Callable[..., T], *arguments: object) -> T:
        """`work(self, *arguments)`, done once for as long as the part stays loaded."""
        if work not in self._derived:
            self._derived[work] = work(self, *arguments)
        result: T = self._derived[work]
        return result


_loaded: OrderedDict[str, Loaded] = OrderedDict()


def open_part(db: Backend, relation: Relation, part: Part) -> Loaded:
    packing = Packing(part.attributes(relation))
    coordinates = Coordinates(db, packing, part.settings["profiles"])
    return Loaded(relation, part, coordinates, storage.loads(part.payload or b""), primary_key(db, relation))


def load(
    db: Backend, oid: int, kind: str, name: str = "", layout: str | None = None, prefix: str | None = None
) -> Loaded:
    """The part that this statement's snapshot sees, under any `search_path`.

    A generated function passes the `layout` that it packs rows in, or the `prefix` of the very part that it needs.
    """
    found = db.prepared(_LOOKUP, str(oid), kind, name)
    row = found[0] if found else None
    if prefix and not (row and row["prefix"] == prefix):
        raise _replaced(kind)
    # A network speaks of all rows, so it is closed to a role that sees only some. A search returns only its own.
    usable = row and row["readable"] and not (kind == "network" and row["restricted"])
    if not row or not usable or row["revision"] not in _loaded:
        with changed(db.rows, {"search_path": SAFE_PATH}):
            relation = describe(db, oid)
            if not row:
                raise catalog.absent(relation, kind, name)
            if not usable:
                raise SolidError(
                    f"permission denied for the {kind} of {relation.label}",
                    "It needs SELECT on each of its columns" + (", and on every row." if kind == "network" else "."),
                    NOT_ALLOWED,
                )
            _loaded[row["revision"]] = open_part(db, relation, catalog.require(db, relation, kind, name))
        if len(_loaded) > _MOST_LOADED:
            _loaded.popitem(last=False)
    _loaded.move_to_end(row["revision"])
    loaded = _loaded[row["revision"]]
    if layout is not None and layout != loaded.part.settings["layout"]:
        raise _replaced(kind)
    return loaded


def load_network(db: Backend, oid: int, name: str | None, layout: str) -> Loaded:
    return load(db, oid, "network", name or "", layout)


def _replaced(kind: str) -> SolidError:
    return SolidError(f"the {kind} was replaced during this transaction", "Retry the transaction.", SERIALIZATION)
