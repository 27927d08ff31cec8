"""Where the table is in a text file: its separator, its header and the rows above that."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.loading.cells import MISSING_SPELLINGS
from solid_pg.loading.source import Notice, Options, shown

# Arrow's block, which a row must fit. It holds pgvector's widest vector, 16,000 numbers, six times at full precision.
MAX_ROW_BYTES = 2 << 20
_DELIMITERS = "\t;|,"
_HEAD_ROWS = 200  # Enough for the data to outvote any title or export details above it.
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?|\[[-+.\deE,\s]+\]")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skip: int
    """Rows above the data, the header included."""
    labels: list[str]
    """One per field of a data row; blank where the header has none."""
    named: int
    """How many fields the header reaches."""
    spaced_quotes: bool
    """Whether quoted fields start after a space, as in `1, "a, b"`."""


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """The lines of a file, which may be compressed, without a byte-order mark."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as text:
        yield itertools.chain([text.readline().removeprefix("\ufeff")], text)


def find_layout(path: Path, options: Options, notice: Notice) -> Layout:
    with open_text(path, options.encoding) as text:
        lines = list(itertools.islice(text, _HEAD_ROWS + (options.skip or 0)))
    declared = re.fullmatch(r'"?sep=(.)"?\s*', lines[0])
    start = options.skip if options.skip is not None else int(bool(declared))
    delimiter = options.delimiter or (declared[1] if declared else _find_delimiter(lines[start:], notice))
    rows = _split(lines, delimiter)
    filled = [number for number in range(start, len(rows)) if any(rows[number])]
    if not filled:
        raise SolidError(f"{path} has no rows", "Check that the export finished.", BAD_DATA)
    _refuse_cut_vectors(rows, filled)
    first = filled[0]
    if options.skip is None and options.header is not False:
        first = _find_header(rows, filled)
    spaced_quotes = rows != _split(lines, delimiter, skip_spaces=False)
    if options.header is False:
        return Layout(delimiter, first, [""] * len(rows[first]), len(rows[first]), spaced_quotes)

    header, body = rows[first], [rows[number] for number in filled if number > first]
    if options.header is None and _is_data(header, body):
        if first != filled[0]:
            raise SolidError(
                f"row {filled[0] + 1} names too few columns to be the header, and row {first + 1} looks like data",
                "Pass --skip 0 to take the first row anyway, --no-header, or the right --delimiter.",
                BAD_DATA,
            )
        raise SolidError(
            f"row {first + 1} looks like data, not column names: {shown(delimiter.join(header))}",
            "Pass --no-header if it is data, --header if it holds the names, or --skip N if they are further down.",
            BAD_DATA,
        )
    if first != filled[0]:
        notice(f"took row {first + 1} as the header and skipped the rows above it (--skip sets how many)")
    width = _usual_width(body)[0] if body else len(header)
    if any(header[width:]) or (body and len(body[0]) == len(header)):
        width = len(header)
    return Layout(delimiter, first + 1, (header + [""] * width)[:width], len(header), spaced_quotes)


def _split(lines: list[str], delimiter: str, *, skip_spaces: bool = True) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip_spaces)
    return [[cell.strip() for cell in row] for row in reader]


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(row) for row in rows if any(row))
    return widths.most_common(1)[0] if widths else (0, 0)


def _find_delimiter(lines: list[str], notice: Notice) -> str:
    """The separator that cuts the most rows into the same number of fields."""
    votes = {}
    for delimiter in _DELIMITERS:
        width, count = _usual_width([row for row in _split(lines, delimiter) if len(row) > 1])
        if 2 * count >= _usual_width(_split(lines, delimiter))[1] and width:
            votes[delimiter] = count
    if not votes:
        if any(line.strip() for line in lines):
            notice("found no separator, so the file is one column (--delimiter sets one)")
        return ","
    best, *rivals = (delimiter for delimiter, count in votes.items() if count == max(votes.values()))
    if rivals:
        notice(f"split the rows at {best!r}, though {rivals[0]!r} would fit too (--delimiter chooses)")
    return best


def _refuse_cut_vectors(rows: list[Row], filled: list[int]) -> None:
    for number in filled:
        opens = any(re.fullmatch(r"\[[-+.\deE]+", cell) for cell in rows[number])
        if opens and any(re.fullmatch(r"[-+.\deE]+\]", cell) for cell in rows[number]):
            hint = 'Put quotes around vectors, as in "[1,2,3]", or separate the columns with tabs (--delimiter tab).'
            raise SolidError(f"row {number + 1} has a vector that the separator cuts apart", hint, BAD_DATA)


def _find_header(rows: list[Row], filled: list[int]) -> int:
    """The first row that names most of the columns in use. Titles and export details are sparser."""
    width = _usual_width(rows)[0]
    used = {at for number in filled if len(rows[number]) == width for at, cell in enumerate(rows[number]) if cell}
    for number in filled:
        names = {at for at, cell in enumerate(rows[number]) if cell}
        # Data frames leave their index column unnamed.
        if names >= used or names == used - {0} or (len(names) > len(used) / 2 and not _is_detail(rows, number)):
            return number
    return filled[0]


def _is_detail(rows: list[Row], number: int) -> bool:
    """Whether the row is in a block of `name, value` lines that a blank row sets apart."""
    return all(sum(map(bool, row)) <= 2 for row in itertools.takewhile(any, rows[number:])) and any(
        sum(map(bool, row)) > 2 for row in rows[number:]
    )


def _is_data(header: Row, body: list[Row]) -> bool:
    """Whether the row has numbers, and no word of it stands above a number."""
    if not any(_VALUE.fullmatch(cell) for cell in header):
        return False
    return not any(
        _VALUE.fullmatch(below) and not _VALUE.fullmatch(cell) and re.search(r"\w", cell)
        for row in body
        for cell, below in zip(header, row, strict=False)
        if cell not in MISSING_SPELLINGS
    )
