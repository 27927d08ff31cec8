"""Storing parts from their stored form, in this format or an older one: for an import, and for a migration."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.catalog.records import FORMAT, check_format
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import lifecycle as distance
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import build as index
from solid_pg.engine.index import learning
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.network import training as networks
from solid_pg.engine.network.settings import NetworkSettings
from solid_pg.methods import storage
from solid_pg.methods.network import format1
from solid_pg.methods.network.training import Network

Step = Callable[[], None]


class Stored(NamedTuple):
    format: int
    kind: str
    name: str
    attributes: Sequence[Attribute]
    settings: dict[str, Any]
    payload: bytes


def steps(db: Backend, relation: Relation, parts: Sequence[Stored]) -> list[Step]:
    """What stores each part. Raises ValueError, LookupError or TypeError for a damaged one.

    The index goes last, because writers wait from its swap until the commit.
    """
    return [_step(db, relation, part) for part in sorted(parts, key=lambda part: part.kind == IndexSettings.kind)]


def _step(db: Backend, relation: Relation, part: Stored) -> Step:
    limits.bounded(sum(attribute.weight for attribute in part.attributes), limits.WEIGHTS[0], np.inf)
    if part.format == 1:
        if part.kind == IndexSettings.kind:
            return _index_of_format_1(db, relation, part)
        part = _from_format_1(part)
    check_format(part.format)
    match part.kind:
        case ModelSettings.kind:
            return distance.restorer(db, relation, part.attributes, ModelSettings.from_json(part.settings))
        case NetworkSettings.kind:
            settings = NetworkSettings.from_json(part.settings)
            return networks.restorer(db, relation, part.name, part.attributes, settings, part.payload)
        case IndexSettings.kind:
            return index.restorer(db, relation, part.attributes, IndexSettings.from_json(part.settings), part.payload)
    raise ValueError("a part of an unknown kind")


def _from_format_1(part: Stored) -> Stored:
    if part.kind == NetworkSettings.kind:
        payload = storage.dumps(storage.loads(part.payload, Network, 1, format1.convert))
        # Without `hidden`, a network was linear, and retraining keeps it so.
        part = part._replace(settings=part.settings | {"hidden": part.settings.get("hidden") or 0}, payload=payload)
    return part._replace(format=FORMAT)


def _index_of_format_1(db: Backend, relation: Relation, part: Stored) -> Step:
    """It has no network that SQL can evaluate, so it is learnt anew, with its own attributes and options."""
    given, count = part.settings, len(part.attributes)
    correlations = np.reshape(given["correlations"], (count, count)).clip(-1, 1).tolist()
    factors = learning.stand_ins(correlations, limits.bounded(given["threshold"], 0, 1))
    rows = int(limits.bounded(given["sample_rows"], 2, limits.MOST_TRAINING_ROWS))
    seed = int(limits.bounded(given["seed"], 0, limits.SEED))
    return partial(index.learn_and_build, db, relation, part.attributes, rows, seed, None, factors)
