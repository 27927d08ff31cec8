"""`solid_export` and `solid_import`: a table's model, networks and index coder as one JSON document."""

import base64
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from solid_pg.engine import catalog, fitting, index, limits, model, networks
from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.database import Backend
from solid_pg.engine.kinds.base import Attribute
from solid_pg.engine.packing import Packing
from solid_pg.engine.relation import Relation
from solid_pg.engine.selection import with_metric
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods import storage
from solid_pg.methods.coder import Coder
from solid_pg.methods.cordis import LEAST_TYPICAL
from solid_pg.methods.network import Network

_COUNTS = ("sample_rows", "seed", "rows_used", "table_rows")


def export(db: Backend, relation: Relation) -> dict[str, Any]:
    relation.require_owner()
    relation.require_all_rows()
    parts = catalog.read(db, relation.oid)
    if not parts:
        raise catalog.absent(relation, "model")
    for part in parts:
        catalog.check_format(part.format)
    return {
        "format": catalog.FORMAT,
        "parts": [
            {
                "kind": part.kind,
                "name": part.name,
                "attributes": [d | {"name": name} for name, d in zip(part.columns, part.descriptions, strict=False)],
                "settings": part.settings,
                "payload": base64.b64encode(part.payload or b"").decode(),
            }
            for part in parts
        ],
    }


def restore(db: Backend, relation: Relation, document: Any, with_index: bool) -> None:
    """Any table's owner can hand in a document, and it ends in generated SQL: every field is checked or converted."""
    catalog.lock(db, relation)
    try:
        catalog.check_format(document["format"])
        # The index goes last, because writers wait from its swap until the commit.
        parts = sorted(document["parts"], key=lambda part: part["kind"] == "index")
        steps = [_checked(db, relation, part) for part in parts if with_index or part["kind"] != "index"]
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise SolidError(
            f"this is not a whole export of solid_pg ({error})", "Pass the result of solid_export unchanged.", BAD_DATA
        ) from None
    for step in steps:
        step()
    fitting.align_index(db, relation)


def _bounded(given: Any, low: float, high: float) -> float:
    if not low <= float(given) <= high:
        raise ValueError(f"{given} is out of range")
    return float(given)


def _attribute(db: Backend, relation: Relation, given: dict[str, Any]) -> Attribute:
    column = relation.column(given["name"])
    attribute = replace(
        with_metric(db, relation, column, given["metric"]),
        width=int(_bounded(given["width"], 1, limits.DIMENSIONS)),
        scale=_bounded(given["scale"], *limits.SCALES),
        typical=_bounded(given["typical"], LEAST_TYPICAL, 1),
        weight=limits.weight(column.name, given["weight"]),
        present=_bounded(given["present"], 0, 1),
        centre=_bounded(given["centre"], -1e100, 1e100),
        extreme=bool(given["extreme"]),
    )
    width = attribute.declared_width
    if width and width != attribute.width:
        raise SolidError(
            f'column "{column.name}" of {relation.label} has {width} dimensions, but the export has {attribute.width}',
            "Import into a table with the same columns.",
            BAD_DATA,
        )
    return attribute


def _checked(db: Backend, relation: Relation, part: dict[str, Any]) -> Callable[[], None]:
    """The step that stores one part."""
    limits.at_most("the number of attributes", len(part["attributes"]), limits.ATTRIBUTES, "Export a fitted table.")
    attributes = [_attribute(db, relation, attribute) for attribute in part["attributes"]]
    given, count = part["settings"], len(attributes)
    _bounded(sum(attribute.weight for attribute in attributes), limits.WEIGHTS[0], np.inf)
    settings: dict[str, Any] = {key: int(_bounded(given[key], 0, 1e15)) for key in _COUNTS}
    if part["kind"] != "index":
        settings["method"] = limits.choice("method", given["method"], "default", model.METHODS)
    if part["kind"] != "network":
        correlations = np.array([[_bounded(r, -1, 1) for r in row] for row in given["correlations"]]).reshape(
            count, count
        )
        settings |= {"threshold": _bounded(given["threshold"], 0, 1), "correlations": correlations.tolist()}
    if part["kind"] == "model":
        settings |= {key: str(given[key]) for key in ("cordis", "correlation")}
        return partial(fitting.store, db, relation, model.Model(attributes, correlations, settings))
    settings["profiles"] = given["profiles"]
    coordinates = Coordinates(db, Packing(attributes), settings["profiles"])
    stored = storage.loads(base64.b64decode(part["payload"], validate=True))
    blank = np.full((1, coordinates.width), np.nan, np.float32)
    if part["kind"] == "index" and isinstance(stored, Coder):
        stored.encode(blank)
        return partial(index.build, db, relation, attributes, settings, stored)
    if part["kind"] != "network" or not isinstance(stored, Network):
        raise ValueError("a part of an unknown kind")
    settings["dims"] = stored.embed(blank).shape[1]
    settings["hidden"] = given["hidden"] and int(_bounded(given["hidden"], 1, limits.HIDDEN))
    return partial(networks.store, db, relation, str(part["name"]), attributes, settings, stored)
