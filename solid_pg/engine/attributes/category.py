"""Labels, which are equal or not. They are packed as hashes.

A category has one coordinate for each frequent label, and a last one for all others.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import (
    INTEGERS,
    NUMBERS,
    TEXTS,
    Cells,
    Coded,
    Encoder,
    Member,
    Operand,
    Profile,
    op,
    sent_array,
    when,
)
from solid_pg.engine.attributes.labels import BYTEWISE, comparable, hashed, label, real_label
from solid_pg.engine.db.database import Database, value
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

_USUAL_LABELS = 48  # each takes a coordinate, so a profile keeps this many unless asked for more


class Category(Coded):
    kind = "category"
    types = (*NUMBERS, *TEXTS, "bool", "enum", "uuid")
    metrics = ("category",)
    geometry = "label"
    textual = True
    absent = 0

    def configured(self, db: Database) -> Self:
        return replace(super().configured(db), own_equality=True)

    @property
    def can_be_nan(self) -> bool:
        return False

    @property
    def _compared_as_text(self) -> bool:
        return self.column.type_name in TEXTS + NUMBERS and self.column.type_name not in INTEGERS

    def has(self, x: Operand, helper: str) -> str:
        present = f"{label(x) if self._compared_as_text else x.sql} IS NOT NULL"
        return f"({' AND '.join(filter(None, (present, real_label(self, x))))})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        if self._compared_as_text:
            differ = op(comparable(self.column, label(t)), "<>", comparable(self.column, label(q)))
        else:
            differ = op(f"{t.sql}::{self.column.sql_type}", "<>", f"{q.sql}::{self.column.sql_type}")
        real = " AND ".join(filter(None, (real_label(self, t), real_label(self, q))))
        return when(real, f"{differ}::integer::double precision")

    def sampled_text(self, x: Operand) -> str:
        return when(real_label(self, x), label(x))

    def label_profile(self, hashes: Cells, texts: Iterable[str | None], most: int | None) -> Profile:
        """The most frequent labels, each in its most frequent spelling."""
        spellings: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for key, text in zip(hashes.tolist(), texts, strict=False):
            if text is not None:
                spellings[key][text] += 1
        counts = {max(sorted(seen), key=seen.__getitem__): seen.total() for seen in spellings.values()}
        labels = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
        labels = labels[: min(most or _USUAL_LABELS, limits.LABELS)]
        return {"labels": labels, "counts": [counts[text] for text in labels]}

    def _hash(self, text: str) -> str:
        return hashed(comparable(self.column, text) if self.own_equality else f"({text}) COLLATE {BYTEWISE}")

    def mapped(self, x: Operand) -> str:
        return self._hash(self.sampled_text(x))

    def label_hashes(self, db: Database, profile: Profile) -> list[int]:
        return list(value(db, f"SELECT ARRAY(SELECT {self._hash('l')} FROM unnest($1::text[]) l)", profile["labels"]))

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">i8", members)

    def packed(self, x: Operand) -> str:
        return f"COALESCE({self.mapped(x)}, {self.absent})"

    def values(self, cells: Cells) -> Floats:
        """The labels are numbered."""
        return np.where(cells == self.absent, np.nan, np.unique(cells[:, 0], return_inverse=True)[1][:, None])

    def coordinates(self, profile: Profile | None = None) -> int:
        most = 2 if self.column.type_name == "bool" else _USUAL_LABELS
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
        labels = profile["labels"]
        return [labels[best] for best in block[:, :-1].argmax(axis=1)] if labels else [None] * len(block)
