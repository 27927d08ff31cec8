"""Arrays of cells into arrays of values. Every function works on a whole array at once."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from solid_pg.loading.source import Misfit

MISSING = ("NA", "N/A", "NaN", "NULL", "#N/A", "<NA>", "?")
MISSING_SPELLINGS = sorted({form for word in MISSING for form in (word, word.lower(), word.upper(), word.title())})

_SPACES = " '\u2019\u00a0\u202f"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
INFINITY = r"[-+]?(?i:inf|infinity)"
VECTOR = r"\[\s*(?:[-+.\d]|(?i:nan|inf))(?:[-+.\deE,\s]|(?i:nan|inf|inity|null|none))*\]"


def number_pattern(mark: str, *, grouped: bool) -> str:
    """Numbers with this decimal mark, and optionally with their thousands set apart."""
    plain = rf"[-+]?(?:\d+[{mark}]?\d*|[{mark}]\d+){_EXPONENT}|{INFINITY}"
    thousands = rf"[-+]?[1-9]\d{{0,2}}(?:[{_grouping(mark)}]\d{{3}})+(?:[{mark}]\d*)?"
    return f"{plain}|{thousands}" if grouped else plain


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def raw(cells: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    """The bytes of a string or binary array, and the len(cells) + 1 offsets that cut them into cells."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def without(cells: pa.Array, markers: Sequence[object]) -> pa.Array:
    """The cells, with those equal to a marker made null."""
    return null_where(cells, pc.is_in(cells, pa.array(markers, cells.type))) if markers else cells


def markers_in(cells: pa.Array) -> list[str]:
    """The spellings of a missing value that occur."""
    return list(cells.filter(pc.is_in(cells, pa.array(MISSING_SPELLINGS))).unique().to_pylist())


def null_where(cells: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, cells.type), cells) if mask.true_count else cells


def read_integers(cells: pa.Array) -> pa.Array:
    if (raw(cells)[0] == ord("+")).any():
        cells = pc.replace_substring_regex(cells, r"^\+(\d)", r"\1")
    return cells.cast(pa.int64())


def respelled(cells: pa.Array, mark: str, *, grouped: bool) -> pa.Array:
    """Numbers respelled with a decimal point and no thousands separators."""
    if matches(cells, number_pattern(mark, grouped=grouped)).false_count:
        raise Misfit(f"is not a number with the decimal mark '{mark}'")
    for separator in _grouping(mark):
        if (raw(cells)[0] == separator.encode()[0]).any():
            cells = pc.replace_substring(cells, separator, "")
    return pc.replace_substring(cells, mark, ".")


def read_floats(cells: pa.Array) -> pa.Array:
    values = cells.cast(pa.float64())
    infinite = pc.is_inf(values)
    if infinite.true_count and matches(cells.filter(infinite), INFINITY).false_count:
        raise Misfit("is too large for double precision")
    return values


def refuse_codes(cells: pa.Array) -> None:
    """Stop at 007 and 0x1F, which Arrow would read as numbers."""
    data, bounds = raw(cells)
    starts = bounds[:-1][np.diff(bounds) > 1]
    second = data[starts[data[starts] == ord("0")] + 1]
    if np.isin(second, list(b"0123456789xX")).any():
        raise Misfit("has a leading zero")


def mask_numbers(values: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Make NaN null, and the numeric markers too however they are spelled: -200 also covers -200.0."""
    floating = pa.types.is_floating(values.type)
    numbers = []
    for marker in markers:
        with contextlib.suppress(pa.ArrowInvalid):
            numbers.append(pa.scalar(marker).cast(values.type).as_py())
    return without(null_where(values, pc.is_nan(values)) if floating else values, numbers)


def check_text(cells: pa.Array) -> pa.Array:
    if not raw(cells)[0].all():
        raise Misfit("holds a NUL character, which PostgreSQL cannot store")
    return cells


def split_vectors(cells: pa.Array) -> pa.Array:
    """`[1, 2]`, or `[1 2]` as NumPy prints it, into lists of strings."""
    if pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]")).false_count:
        raise Misfit("is not a vector")
    inner = pc.ascii_trim(cells, "[] \t\r\n")
    if (raw(inner)[0] == ord(",")).any():
        return pc.split_pattern(inner, ",")
    return pc.ascii_split_whitespace(inner)


def read_vectors(lists: pa.Array, dimensions: int) -> pa.Array:
    """Lists of numbers or of numerals into pgvector's binary form. A list of nothing but NaN is missing."""
    sizes = pc.list_value_length(lists)
    wrong = sizes.filter(pc.not_equal(sizes, dimensions))
    if len(wrong):
        raise Misfit(f"has {wrong[0]} dimensions, but the column's first vector has {dimensions}")
    elements = lists.flatten()
    if pa.types.is_string(elements.type):
        elements = pc.ascii_trim_whitespace(elements)
    present = lists.is_valid().to_numpy(zero_copy_only=False)
    matrix = np.full((len(lists), dimensions), np.nan, np.float32)
    matrix[present] = elements.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False).reshape(-1, dimensions)
    missing = np.isnan(matrix).all(axis=1)
    if not (missing | np.isfinite(matrix).all(axis=1)).all():
        raise Misfit("has a missing or infinite element, which a vector cannot hold")
    vectors = np.zeros(len(lists), [("dimensions", ">u2"), ("unused", ">u2"), ("elements", ">f4", (dimensions,))])
    vectors["dimensions"], vectors["elements"] = dimensions, matrix
    return pa.array(vectors.view(f"S{vectors.itemsize}"), pa.binary(vectors.itemsize), mask=missing)


def _grouping(mark: str) -> str:
    return ("," if mark == "." else ".") + _SPACES
