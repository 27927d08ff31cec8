"""Between packed rows and the scaled matrix that networks work on."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Member, Profile
from solid_pg.engine.attributes.packing import Packing, Records
from solid_pg.engine.db.database import Database
from solid_pg.methods.space import Matrix, Space

_LARGEST = 1e6  # keeps sums of squares finite in single precision
# A batch is large enough that a statement's fixed cost is lost in it, and takes a small fraction of a second.
_BATCH_BYTES = 4_000_000
BATCH_ROWS = 4_000


def batch_rows(row_bytes: int) -> int:
    """How many rows to work on at once."""
    return max(1, min(BATCH_ROWS, _BATCH_BYTES // row_bytes))


class Coordinates:
    """Each attribute but the custom ones has a block of the matrix."""

    def __init__(self, db: Database, packing: Packing, profiles: Sequence[Profile]) -> None:
        self.packing = packing
        coded = packing.coded
        widths = tuple(attribute.coordinates(profiles[i]) for i, attribute in coded.items())
        self.width = sum(widths)
        limits.at_most("the number of coordinates", self.width, limits.DIMENSIONS, "Choose fewer with columns.")
        self.space = Space(
            widths, tuple(a.space_metric for a in coded.values()), tuple(a.weight for a in coded.values())
        )
        members = {i: Member(coded[i], profiles[i], b) for i, b in zip(coded, self.space.blocks, strict=True)}
        self._encoders = {
            name: coded[positions[0]].encoder(db, [members[i] for i in positions])
            for name, positions in packing.fields.items()
        }
        self.batch_rows = batch_rows(max(packing.dtype.itemsize, 4 * self.width))
        self.geometries = [attribute.geometry for attribute in coded.values()]
        self.scales = [attribute.scale for attribute in coded.values()]

    def matrix(self, records: Records) -> Matrix:
        matrix = np.empty((len(records), self.width), np.float32)
        for name, encode in self._encoders.items():
            encode(self.packing.field(records, name), matrix)
        return matrix.clip(-_LARGEST, _LARGEST, out=matrix)

    def read(self, packed: Sequence[bytes]) -> Matrix:
        return self.matrix(self.packing.unpack(packed))
