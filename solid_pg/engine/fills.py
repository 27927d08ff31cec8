"""Turning a network's outputs into values that suit their columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine.attributes import TIMES
from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.packing import Records
from solid_pg.methods.cordis import Floats
from solid_pg.methods.network import Network
from solid_pg.methods.space import Matrix


def number_lists(matrix: NDArray[Any], brackets: str = "[]", digits: int = 7) -> list[str]:
    """Each row as the text of a vector or an array."""
    template = brackets[0] + ",".join([f"%.{digits}g"] * matrix.shape[1]) + brackets[1]
    return [template % tuple(row) for row in matrix.tolist()]


def fills(
    coordinates: Coordinates, network: Network, records: Records
) -> Iterator[tuple[int, NDArray[np.intp], list[Any]]]:
    """For each attribute with gaps: its position, the rows that have one, and their new values as numbers or text."""
    matrix = coordinates.matrix(records)
    gaps = np.logical_or.reduceat(np.isnan(matrix), coordinates.space.starts, axis=1)
    filled, _ = network.reconstruct(matrix)
    for place in np.flatnonzero(gaps.any(axis=0)):
        rows, position = np.flatnonzero(gaps[:, place]), coordinates.positions[place]
        yield position, rows, _values(coordinates, position, filled, records, rows)


def _values(
    coordinates: Coordinates, position: int, filled: Matrix, records: Records, rows: NDArray[np.intp]
) -> list[Any]:
    attribute, profile = coordinates.packing.attributes[position], coordinates.profiles[position]
    block = filled[rows, coordinates.blocks[position]]
    if attribute.kind == "category":
        return [profile["labels"][best] for best in block[:, :-1].argmax(axis=1)]
    values = coordinates.restored(block, position)
    if attribute.kind == "scalar":
        return _scalars(
            _plausible(values[:, 0], profile), attribute.column.type_name, attribute.scale, profile["whole"]
        )
    given = coordinates.packing.values(records, position)[rows] if attribute.kind == "array" else np.nan * values
    known = ~np.isnan(given)
    if attribute.metric == "cosine" and known.any():
        # The network saw only a direction: bring its output to the size of the elements that are there.
        size = np.sqrt(np.nansum(given**2, axis=1) / np.sum(values**2 * known, axis=1))
        values *= np.where(np.isfinite(size), size, 1)[:, None]
    values = np.where(known, 0, _plausible(values, profile))
    if profile["length"] and not profile["whole"]:
        room = np.maximum(profile["length"] ** 2 - np.nansum(given**2, axis=1), 0)
        stretch = np.sqrt(room / np.sum(values**2, axis=1))
        values *= np.where(np.isfinite(stretch) & ((profile["length"] == 1) | ~known.any(axis=1)), stretch, 1)[:, None]
    if attribute.kind == "vector":
        return number_lists(values)
    return number_lists(np.where(known, given, values), "{}", 17)


def _plausible(values: Floats, profile: dict[str, Any]) -> Floats:
    values = np.clip(values, profile["low"], profile["high"])
    return np.round(values) + 0.0 if profile["whole"] else values


def _scalars(values: Floats, type_name: str, scale: float, whole: bool) -> list[Any]:
    if type_name in TIMES:
        if type_name == "date":
            return list(np.datetime_as_string(np.round(values / 86_400).astype("datetime64[D]")))
        return list(np.datetime_as_string(np.round(values * 1e6).astype("datetime64[us]"), timezone="UTC"))
    if whole:
        return [int(number) for number in values.tolist()]
    # Digits finer than the network's precision are noise. Rounding must not leave the range, though.
    rounded = np.round(values, 6 - int(np.log10(scale)))
    return list(np.clip(rounded, values.min(), values.max()).tolist())
