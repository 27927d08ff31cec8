"""What the metrics that map a value to a vector have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import (
    NAN,
    Cells,
    Coded,
    Encoder,
    Member,
    Operand,
    Placement,
    Profile,
    sent_array,
)
from solid_pg.engine.db.database import Database
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix


class Projected(Coded):
    @property
    def space_metric(self) -> str:
        return "l2"

    @property
    def can_be_nan(self) -> bool:
        return False

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">f8", self.width)

    def packed(self, x: Operand) -> str:
        return f"pg_catalog.array_send(COALESCE({self.mapped(x)}, pg_catalog.array_fill({NAN}, ARRAY[{self.width}])))"

    def values(self, cells: Cells) -> Floats:
        return cells.astype(np.float64)

    def _stacked(self, chunks: Iterable[Floats]) -> Floats:
        return np.concatenate([np.empty((0, self.width)), *chunks])

    def placement(self, profile: Profile) -> Placement:
        """Centred, because single precision cannot tell a town's streets apart from the centre of the Earth."""
        return Placement(np.array(profile.get("offset", [0.0] * self.width), float), 1 / self.scale)

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        [(_, profile, block)] = members
        offset, factor, unit = self.placement(profile)

        def encode(cells: Cells, matrix: Matrix) -> None:
            values = cells - offset
            matrix[:, block] = factor * (values / np.linalg.norm(values, axis=1, keepdims=True) if unit else values)

        return encode

    def _unplaced(self, block: Matrix, profile: Profile) -> Floats:
        """A network's outputs as mapped values."""
        offset, factor, _ = self.placement(profile)
        return block.astype(np.float64) / factor + offset
