"""Between packed rows and the scaled matrix that networks work on."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes import Attribute
from solid_pg.engine.database import Database, value
from solid_pg.engine.packing import NO_CATEGORY, Packing, Records, category_hash
from solid_pg.engine.sampling import Sample, Sampler
from solid_pg.methods.cordis import Floats
from solid_pg.methods.space import Matrix, Space

LARGEST = 1e6
_MOST_LABELS = 48
_MOST_CELLS = 25_000_000
_CHUNK_CELLS = 1_000_000

Profile = dict[str, Any]
"""What the values of an attribute look like. Holds rows' values, so it stays in the private catalog."""


def training_sample(sampler: Sampler, attributes: Sequence[Attribute], rows: int) -> Sample:
    """A sample with the categories' labels, small enough for its matrix to be trained on in bounded memory."""
    categories = [i for i, attribute in enumerate(attributes) if attribute.kind == "category"]
    width = sum(a.width for a in attributes) + sum(
        3 if attributes[i].column.type_name == "bool" else _MOST_LABELS for i in categories
    )
    customs = [i for i, attribute in enumerate(attributes) if attribute.kind == "custom"]
    return sampler.sample(attributes, min(rows, _MOST_CELLS // width), categories + customs)


def profile(sample: Sample, position: int) -> Profile:
    attribute = sample.packing.attributes[position]
    if attribute.kind == "category":
        counts = Counter(text for text in sample.texts[position] if text is not None)
        return {"labels": sorted(sorted(counts), key=counts.__getitem__, reverse=True)[:_MOST_LABELS]}
    if attribute.kind == "custom" or not (present := sample.present(position)).any():
        return {}
    rows = np.flatnonzero(present)
    low, high, whole, parts = np.inf, -np.inf, True, []
    for chunk in np.array_split(rows, len(rows) * attribute.width // _CHUNK_CELLS + 1):
        values = sample.packing.values(sample.records[chunk], position)
        known = values[~np.isnan(values)]
        low, high = min(low, known.min()), max(high, known.max())
        whole = whole and bool((known == np.round(known)).all())
        parts.append(_lengths(values))
    lengths = np.concatenate(parts)
    unit = attribute.width > 1 and bool(np.median(np.abs(lengths - 1)) < 2e-3)
    return {
        "low": float(low),
        "high": float(high),
        "whole": whole,
        "length": 1.0 if unit else float(lengths.mean()) if attribute.metric == "cosine" else 0.0,
    }


class Coordinates:
    """Each attribute but the custom ones has a block of the matrix. A category has one coordinate for each frequent
    label, and a last one for all others."""

    def __init__(self, db: Database, packing: Packing, profiles: Sequence[Profile]) -> None:
        self.packing = packing
        self.profiles = profiles
        attributes = packing.attributes
        self.positions = [i for i, attribute in enumerate(attributes) if attribute.kind != "custom"]
        widths = [
            len(profiles[i]["labels"]) + 1 if i in packing.categories else attributes[i].width for i in self.positions
        ]
        limits.at_most("the number of coordinates", sum(widths), limits.DIMENSIONS, "Choose fewer with columns.")
        self.space = Space(
            tuple(widths),
            tuple(attributes[i].metric for i in self.positions),
            tuple(attributes[i].weight for i in self.positions),
        )
        self.blocks = dict(zip(self.positions, self.space.blocks, strict=True))
        self._width = sum(widths)
        self._scalars = np.array([self.blocks[i].start for i in packing.scalars], dtype=np.intp)
        self._centres = np.array([attributes[i].centre for i in packing.scalars])
        self._scales = np.array([attributes[i].scale for i in packing.scalars])
        plain = {i: a for i, a in enumerate(attributes) if a.kind == "vector" and not a.extreme}
        self._vectors = [(i, self.blocks[i], _factor(a), a.metric == "cosine") for i, a in plain.items()]
        self._others = [i for i in packing.blocks if i not in plain]
        hashes = f"SELECT ARRAY(SELECT {category_hash('label')} FROM unnest($1::text[]) label)"
        self._hashes = [np.array(value(db, hashes, profiles[i]["labels"]), np.int64) for i in packing.categories]

    def _offset(self, position: int) -> float:
        attribute, found = self.packing.attributes[position], self.profiles[position]
        return float(found.get("low", 0)) if attribute.extreme and attribute.metric != "cosine" else 0.0

    def matrix(self, records: Records) -> Matrix:
        packing = self.packing
        matrix = np.empty((len(records), self._width), np.float32)
        if packing.scalars:
            matrix[:, self._scalars] = _bounded(packing.cells(records, "scalars") - self._centres, self._scales)
        for place, position in enumerate(packing.categories):
            hashes = packing.cells(records, "categories")[:, place, None]
            block = matrix[:, self.blocks[position]]
            block[:, :-1] = hashes == self._hashes[place]
            block[:, -1] = 1 - block[:, :-1].sum(axis=1)
            block *= np.where(hashes == NO_CATEGORY, np.nan, np.sqrt(0.5) / packing.attributes[position].scale)
        for position, columns, factor, cosine in self._vectors:
            block = matrix[:, columns]
            # Arithmetic straight on the packed, byte-swapped cells is slower than a copy and arithmetic in place.
            block[:] = packing.cells(records, position)
            if cosine:
                # Doubles, so that no square overflows. A zero vector gives 0 / 0, which is missing.
                values = block.astype(np.float64)
                block[:] = values * (factor / np.sqrt(values[:, None] @ values[:, :, None]))[:, 0]
            else:
                block *= factor
        for position in self._others:
            matrix[:, self.blocks[position]] = self._scaled(packing.values(records, position), position)
        return matrix.clip(-LARGEST, LARGEST, out=matrix)

    def _scaled(self, values: Floats, position: int) -> Floats:
        """An array, or a vector that needs double precision."""
        attribute = self.packing.attributes[position]
        if attribute.metric != "cosine":
            return (values - self._offset(position)) * _factor(attribute)
        return values * (_factor(attribute) / _lengths(values))[:, None]

    def restored(self, scaled: Matrix, position: int) -> Floats:
        """A numeric attribute's block in its own units; a direction only under cosine."""
        attribute = self.packing.attributes[position]
        block = scaled.astype(np.float64)
        if attribute.metric == "cosine":
            return block * float(self.profiles[position]["length"] / _factor(attribute))
        return block * attribute.scale + (attribute.centre + self._offset(position))


def _lengths(values: Floats) -> Floats:
    """Each row's l2 norm, scaled up from the elements that it has."""
    return np.asarray(np.sqrt(np.nansum(values**2, axis=1) / np.mean(~np.isnan(values), axis=1)))


def _factor(attribute: Attribute) -> float:
    """What multiplies a vector or an array; under cosine, its direction."""
    return math.sqrt(0.5 / attribute.scale) if attribute.metric == "cosine" else 1 / attribute.scale


def _bounded(differences: Floats, scales: Floats) -> Floats:
    """Scaled, with infinite values as missing ones."""
    return np.where(np.isinf(differences), np.nan, differences / scales)


def layout(attributes: Sequence[Attribute]) -> str:
    """Tells whether a generated function packs rows as a stored network expects them."""
    described = [(a.name, a.kind, a.column.type_name, a.width) for a in attributes]
    return hashlib.sha256(repr(described).encode()).hexdigest()[:16]
