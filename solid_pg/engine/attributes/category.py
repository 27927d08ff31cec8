"""Labels, which are equal or not. They are packed as hashes.

A category has one coordinate for each frequent label, and a last one for all others.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import INTEGERS, TEXTS, Cells, Coded, Encoder, Member, Operand, Profile, sent_array
from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.quoting import array
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

_MOST_LABELS = 48


def _hash(text: str) -> str:
    return f'pg_catalog.hashtextextended(({text}) COLLATE pg_catalog."C", 0)'


class Category(Coded):
    kind = "category"
    types = (*INTEGERS, *TEXTS, "bool", "enum", "uuid")
    metrics = ("category",)
    geometry = "label"
    textual = True
    absent = 0

    @property
    def can_be_nan(self) -> bool:
        return False

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        cast = f"::{self.column.sql_type}"
        return f"({t.sql}{cast} <> {q.sql}{cast})::integer::double precision"

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        counts = Counter(text for text in texts if text is not None)
        labels = sorted(sorted(counts), key=counts.__getitem__, reverse=True)[:_MOST_LABELS]
        return {"labels": labels, "counts": [counts[label] for label in labels]}

    def mapped(self, x: Operand) -> str:
        return _hash(x.text)

    def label_hashes(self, db: Database, profile: Profile) -> list[int]:
        return list(value(db, f"SELECT ARRAY(SELECT {_hash('l')} FROM unnest($1::text[]) l)", profile["labels"]))

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">i8", members)

    def packed(self, values: Sequence[Operand]) -> str:
        return f"pg_catalog.array_send({array(f'COALESCE({_hash(x.text)}, {self.absent})' for x in values)})"

    def values(self, cells: Cells) -> Floats:
        """The labels are numbered."""
        return np.where(cells == self.absent, np.nan, np.unique(cells[:, 0], return_inverse=True)[1][:, None])

    def coordinates(self, profile: Profile | None = None) -> int:
        most = 2 if self.column.type_name == "bool" else _MOST_LABELS
        return (most if profile is None else len(profile["labels"])) + 1

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        places = np.r_[tuple(member.block for member in members)]
        widths = np.array([member.block.stop - member.block.start for member in members])
        others = np.cumsum(widths) - 1
        starts = others + 1 - widths
        heights = np.sqrt(0.5) / np.array([member.attribute.scale for member in members])
        hashes = np.array(
            [h for a, profile, _ in members for h in (*a.label_hashes(db, profile), self.absent)], np.int64
        )

        def encode(cells: Cells, matrix: Matrix) -> None:
            hot = cells.astype(np.int64).repeat(widths, axis=1) == hashes
            hot[:, others] = ~np.logical_or.reduceat(hot, starts, axis=1)
            height = np.where(cells == self.absent, np.nan, heights).astype(np.float32)
            matrix[:, places] = hot * height.repeat(widths, axis=1)

        return encode

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        return [profile["labels"][best] for best in block[:, :-1].argmax(axis=1)]
