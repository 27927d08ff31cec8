"""What a file looks like to the loader, whatever its format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from solid_pg.errors import BAD_DATA, SolidError

Notice = Callable[[str], None]
Reader = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Options:
    """How to read a file. None leaves the choice to the file's contents."""

    nulls: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    header: bool | None = None
    skip: int | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    totals: Literal["keep", "drop"] | None = None


class Misfit(ValueError):
    """Some cell does not suit its column's type. The text ends the sentence 'the value ...'."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows: one array per column of the file, and each row's number in the file."""

    cells: list[pa.Array]
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class Column:
    """A column of the file. `type` is its SQL type, or None if it is left out of the table."""

    name: str
    label: str
    type: str | None
    read: Reader

    def values(self, cells: pa.Array, rows: NDArray[np.int64]) -> pa.Array:
        """Convert the cells, or raise a CellError about the first one that does not fit."""
        try:
            return self.read(cells)
        except (Misfit, pa.ArrowInvalid) as error:
            if len(cells) > 1:
                half = len(cells) // 2
                self.values(cells[:half], rows[:half])
                self.values(cells[half:], rows[half:])
            reason = str(error) if isinstance(error, Misfit) else f"is not a valid {self.type}"
            raise CellError(self.name, int(rows[0]), cells[0].as_py(), reason) from error


class CellError(SolidError):
    """A fault in one cell. If the types came from the first rows alone, the whole file may yet explain it."""

    def __init__(self, column: str, row: int, value: object, reason: str, hint: str | None = None) -> None:
        super().__init__(
            f'row {row}, column "{column}": {shown(value)} {reason}',
            hint or "Correct the cell, or pass --null=TEXT if it stands for a missing value.",
            BAD_DATA,
        )


@dataclass
class Plan:
    """The file's columns, and what the user should hear about how they were read."""

    columns: list[Column] = field(default_factory=list)
    remarks: dict[str, dict[str, None]] = field(default_factory=dict)
    empty_rows: int = 0

    def remark(self, column: str, text: str) -> None:
        self.remarks.setdefault(text, {})[column] = None

    def notes(self) -> list[str]:
        notes = [f"{', '.join(columns)}: {text}" for text, columns in self.remarks.items()]
        return [*notes, f"empty rows skipped within the data: {self.empty_rows:,}"] if self.empty_rows else notes


class Source(Protocol):
    def plan(self, *, whole_file: bool) -> Plan:
        """Choose the column types, from the first batch or from every row."""

    def batches(self) -> Iterator[Batch]:
        """Read the rows from the start. No batch is empty."""


def shown(value: object) -> str:
    """A value for a one-line message."""
    text = repr(value)
    return text if len(text) <= 50 else f"{text[:47]}..."
