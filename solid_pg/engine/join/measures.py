"""From loaded rows to each attribute's measure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from solid_pg.engine.attributes.base import FLOOR, Attribute, Coded, Operand
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.attributes.packing import Packing
from solid_pg.engine.attributes.sampling import Sample
from solid_pg.engine.db.database import Database, value
from solid_pg.engine.join.reading import Loaded, Texts
from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.join.measures import Labels, Measure, Numbers, Sets, Vectors, hashed

_BATCH_VALUES = 10_000  # split into their members in well under a second, after which a cancel is seen


@dataclass(frozen=True)
class CustomMeasure:
    """The user's function, called with the caller's rights, once for each distinct pair of values in a step."""

    db: Database
    attribute: Attribute
    texts: Array
    chosen: Array

    @property
    def present(self) -> Mask:
        return np.asarray(self.chosen > 0)

    def between(self, first: Array, second: Array) -> Array:
        left, right = np.broadcast_arrays(self.chosen[first], self.chosen[second])
        shared = (left > 0) & (right > 0)
        pairs, places = np.unique(left[shared].astype(np.int64) << 32 | right[shared], return_inverse=True)
        result, attribute = np.full(shared.shape, np.nan), self.attribute
        if len(pairs):
            arguments = ", ".join(f"u.{name}::{attribute.column.sql_type}" for name in "ba")
            lists = ", ".join(f"pg_catalog.unnest(${i}::pg_catalog.text[])" for i in (1, 2))
            select = f"SELECT {attribute.metric}({arguments})::double precision FROM ROWS FROM ({lists}) u(a, b)"
            with as_caller(self.db):
                texts = (self.texts[ends].tolist() for ends in (pairs >> 32, pairs & 0xFFFFFFFF))
                found = np.abs(np.array(value(self.db, f"SELECT ARRAY({select})", *texts), np.float64))
            found[found <= FLOOR] = 0
            result[shared] = np.where(np.isfinite(found), np.minimum(found, attribute.largest), np.nan)[places]
        return np.asarray(result / attribute.scale)

    def block(self, weight: float, width: int, rng: np.random.Generator) -> None:
        return None

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        return hashed(self.chosen[rows].astype(np.int64), rng)


def _sets(db: Database, attribute: Attribute, texts: Texts) -> tuple[Sets, Array]:
    """The measure, and a hash of each row's set that ignores the order of its members."""
    column, distinct, counts, parts = attribute.column, list(texts.distinct), [], []
    hashes = attribute.sampled_text(Operand(f"(u.x::{column.sql_type})", column.type_name))
    select = f"SELECT ARRAY(SELECT COALESCE({hashes}, '') FROM pg_catalog.unnest($1::pg_catalog.text[]) u(x))"
    for start in range(0, len(distinct), _BATCH_VALUES):
        db.tick(f"preparing {attribute.name}")
        with as_caller(db):
            found = value(db, select, distinct[start : start + _BATCH_VALUES])
        counts += [text.count(" ") + bool(text) for text in found]
        parts.append(np.fromstring(" ".join(filter(None, found)), np.int64, sep=" "))
    members, sizes = np.concatenate(parts), np.array(counts)
    sums = np.diff(np.append(np.uint64(0), members.view(np.uint64).cumsum())[np.r_[0, sizes.cumsum()]])
    return Sets(members, sizes, texts.chosen, attribute.scale), sums[texts.chosen]


def textual(db: Database, loaded: Loaded, attributes: Sequence[Attribute]) -> tuple[dict[int, Measure], Array]:
    """The measures of sets and custom metrics, and the rows' identities. Empties `loaded.texts`."""
    measures: dict[int, Measure] = {}
    digests, known = loaded.digests, has_values(loaded).any(axis=1)
    while loaded.texts:
        db.tick("preparing the rows")
        position, texts = loaded.texts.popitem()
        attribute = attributes[position]
        if isinstance(attribute, Coded):
            measures[position], hashes = _sets(db, attribute, texts)
        else:
            measures[position] = CustomMeasure(db, attribute, np.array(list(texts.distinct), object), texts.chosen)
            hashes = texts.chosen.astype(np.uint64)
        digests = digests * np.uint64(0x9E3779B97F4A7C15) + hashes
        known |= measures[position].present
    _, first, kinds = np.unique(digests, return_index=True, return_inverse=True)
    return measures, np.where(known, first[kinds], np.arange(len(digests)))


def has_values(loaded: Loaded, *, whole: bool = False) -> Mask:
    """(rows, packed attributes): whether a row has any of an attribute's elements, or if `whole`, all."""
    packing = loaded.packing
    result, start = np.empty((len(loaded.digests), len(loaded.packed)), bool), 0
    for records in loaded.records:
        for i, attribute in packing.coded.items():
            label = attribute.geometry == "label"
            known = packing.cells(records, i) != attribute.absent if label else ~np.isnan(packing.values(records, i))
            result[start : start + len(records), i] = known.all(axis=1) if whole else known.any(axis=1)
        start += len(records)
    return result


def cells(loaded: Loaded, position: int, dtype: type) -> Array:
    """A number's or a label's packed value in each row."""
    place = loaded.packed.index(position)
    return np.concatenate([loaded.packing.cells(records, place)[:, 0] for records in loaded.records], dtype=dtype)


def packed(db: Database, loaded: Loaded, positions: Iterable[int]) -> dict[int, Measure]:
    """The measures of numbers, labels and vectors."""
    measures: dict[int, Measure] = {}
    for position in positions:
        db.tick("preparing the rows")
        place = loaded.packed.index(position)
        attribute = loaded.packing.coded[place]
        if attribute.geometry == "label":
            measures[position] = Labels(cells(loaded, position, np.int64), 1 / attribute.scale)
        elif attribute.geometry == "number":
            values = cells(loaded, position, np.float64)
            scaled = (values.clip(-attribute.largest, attribute.largest) - attribute.centre) / attribute.scale
            measures[position] = Numbers(np.where(np.isfinite(values), scaled, np.nan))
        else:
            measures[position] = _vectors(db, loaded, place)
    return measures


def _vectors(db: Database, loaded: Loaded, place: int) -> Vectors:
    attribute = loaded.packing.coded[place]
    # Only an offset is taken from the profile, so any rows that have the attribute will do.
    samples = (Sample(loaded.packing, records, {}, len(records), len(records)) for records in loaded.records)
    profile = next(filter(None, (sample.profile(place) for sample in samples)), {})
    alone = Coordinates(db, Packing([attribute]), [profile])
    values, start = np.empty((len(loaded.digests), attribute.width), np.float32), 0
    for records in loaded.records:
        values[start : start + len(records)] = alone.matrix(alone.packing.taken(loaded.packing, records, [place]))
        start += len(records)
    return Vectors(values, attribute.space_metric, attribute.scale)
