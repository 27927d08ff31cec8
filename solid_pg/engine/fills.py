"""Turning a network's outputs into values that suit their columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine.attributes import INTEGERS, TIMES, Attribute
from solid_pg.engine.coordinates import Coordinates, Profile
from solid_pg.engine.packing import Records
from solid_pg.methods.cordis import Floats
from solid_pg.methods.network import Network
from solid_pg.methods.space import Matrix

_LARGEST_BIGINT = 2**63 - 1


def number_lists(matrix: NDArray[Any], brackets: str = "[]", digits: int = 7) -> list[str]:
    """Each row as the text of a vector or an array."""
    template = brackets[0] + ",".join([f"%.{digits}g"] * matrix.shape[1]) + brackets[1]
    return [template % tuple(row) for row in matrix.tolist()]


def fills(
    coordinates: Coordinates, network: Network, records: Records
) -> Iterator[tuple[int, NDArray[np.intp], list[Any]]]:
    """For each attribute with gaps: its position, the rows that have one, and their new values as numbers or text.

    An array's present elements come back as 0, for `merged` to take from the row itself.
    """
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
        return _scalars(_plausible(values[:, 0], profile), attribute, profile)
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
    if attribute.column.type_name == "_int8":
        return [f"{{{','.join(map(str, _bigints(row)))}}}" for row in values]
    return number_lists(values, "{}", 17)


def _plausible(values: Floats, profile: Profile) -> Floats:
    values = np.clip(values, profile["low"], profile["high"])
    return np.round(values) + 0.0 if profile["whole"] else values


def _bigints(values: Floats) -> list[int]:
    """The largest bigint rounds up as a double."""
    return [min(int(number), _LARGEST_BIGINT) for number in values.tolist()]


def _scalars(values: Floats, attribute: Attribute, profile: Profile) -> list[Any]:
    type_name = attribute.column.type_name
    if type_name in TIMES:
        if type_name == "date":
            return list(np.datetime_as_string(np.round(values / 86_400).astype("datetime64[D]")))
        return list(np.datetime_as_string(np.round(values * 1e6).astype("datetime64[us]"), timezone="UTC"))
    if profile["whole"]:
        return _bigints(values) if type_name == "int8" else [int(number) for number in values.tolist()]
    # Digits finer than the network's precision are noise. Rounding must not leave the range, though.
    return list(_plausible(np.round(values, 6 - int(np.log10(attribute.scale))), profile).tolist())


def lossy(attribute: Attribute) -> bool:
    """Whether a value can hold more than its packed form does: more digits, another length, or a larger number."""
    if attribute.kind == "vector":
        return attribute.column.modifier != attribute.width
    return attribute.kind == "array" or attribute.column.type_name == "numeric"


def merged(attribute: Attribute, given: str, fill: str) -> str:
    """SQL for the column's value `given`, with only its gaps taken from the text `fill`, which is NULL if it has none.

    Safe under any `search_path`.
    """
    filled = f"({fill})::{attribute.column.sql_type}"
    if not lossy(attribute):
        return f"COALESCE({filled}, {given})"
    if attribute.kind == "scalar":
        return f"CASE WHEN {_finite(given, 'numeric')} THEN {given} ELSE COALESCE({filled}, {given}) END"
    if attribute.kind == "vector":
        length, value = f"pg_catalog.cardinality({given}::real[])", filled
    else:
        length = f"pg_catalog.cardinality({given})"
        # An array of zeros has no direction, so all of it is missing.
        zeros = f"(SELECT pg_catalog.bool_and(e.x OPERATOR(pg_catalog.=) 0) FROM pg_catalog.unnest({given}) e(x))"
        elements = f"""ARRAY(SELECT CASE WHEN {_finite("e.x", attribute.column.type_name[1:])} THEN e.x ELSE e.y END
                             FROM ROWS FROM (pg_catalog.unnest({given}), pg_catalog.unnest({filled})) e(x, y))"""
        bounds = f"pg_catalog.array_dims({given})"
        value = f"""CASE WHEN pg_catalog.array_ndims({given}) OPERATOR(pg_catalog.>) 1 THEN {given}
                         {f"WHEN {zeros} THEN {filled}" if attribute.metric == "cosine" else ""}
                         WHEN pg_catalog.array_lower({given}, 1) OPERATOR(pg_catalog.=) 1 THEN {elements}
                         ELSE pg_catalog.concat({bounds}, '=', {elements})::{attribute.column.sql_type} END"""
    return f"""CASE WHEN {fill} IS NULL THEN {given}
                    WHEN COALESCE({length}, 0) OPERATOR(pg_catalog.=) 0 THEN {filled}
                    WHEN {length} OPERATOR(pg_catalog.=) {attribute.width} THEN {value}
                    ELSE {given} END"""


def _finite(number: str, type_name: str) -> str:
    if type_name in INTEGERS:
        return f"{number} IS NOT NULL"
    return f"pg_catalog.abs({number}) OPERATOR(pg_catalog.<) 'Infinity'"
