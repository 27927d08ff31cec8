"""Counts of the ways in which a column's cells are spelled."""

import enum
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from solid_pg.loading.cells import INFINITY, VECTOR, matches, number_pattern

_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DAY}[T ]\d\d:\d\d(?::\d\d(?:\.\d{{1,6}})?)?"
# A file has a few spellings of "missing" and a spreadsheet seven error codes, so this many different words are data.
MANY_WORDS = 10


class Shape(enum.Enum):
    """A cell has the first shape whose pattern it matches.

    PADDED numbers have leading zeros. In UNSURE ones, such as 1,234, the mark may also separate thousands.
    """

    # 18 digits always fit a bigint.
    INTEGER = r"[-+]?(?:0|[1-9]\d{0,17})|-0\d{1,17}"
    PADDED = r"0\d+"
    PADDED_POINT = r"0\d+\.\d+"
    PADDED_COMMA = r"0\d+,\d+"
    LONG = r"[-+]?\d+"
    MARKLESS = rf"[-+]?\d+[eE][-+]?\d+|{INFINITY}"
    UNSURE_POINT = r"[-+]?[1-9]\d{0,2}\.\d{3}"
    UNSURE_COMMA = r"[-+]?[1-9]\d{0,2},\d{3}"
    POINT = number_pattern(".", grouped=False)
    COMMA = number_pattern(",", grouped=False)
    SPACED = "[-+]?[1-9]\\d{0,2}(?:[ '\u2019\u00a0\u202f]\\d{3})+"
    GROUPED_POINT = number_pattern(".", grouped=True)
    GROUPED_COMMA = number_pattern(",", grouped=True)
    VECTOR = VECTOR
    BOOLEAN = "(?i:true|false)"
    DATE = _DAY
    TIMESTAMP = _MOMENT
    ZONED = rf"{_MOMENT}(?:Z|[-+]\d\d(?::?\d\d)?)"
    LOCAL_DATE = r"\d{1,4}[-/. ](?:\d\d?|\pL{3,9})[-/. ]\d{1,4}(?:[T ].*)?"
    QUANTITY = r"[-\x{2212}(<>~]?\p{Sc}?\pZ?-?\p{Nd}(?:[\p{Nd}.,\pZ]*\p{Nd})?(?:\pZ?[%)\p{Sc}]|\pZ[\pL°/]{1,4})?"
    INITIALS = "[A-Z]{2}"
    CAPITALS = "[A-Z]{3,5}"
    CODE = r".*(?:\pL.*\d|\d.*\pL).*"
    SYMBOL = "[[:punct:]]"
    WORD = "(?s:.*)"


NUMBERS = frozenset(list(Shape)[: list(Shape).index(Shape.VECTOR)])
WORDS = frozenset(list(Shape)[list(Shape).index(Shape.INITIALS) :])


class Example(NamedTuple):
    row: int
    value: str


class Census:
    """How many cells have each shape, with the first few distinct ones as examples."""

    def __init__(self) -> None:
        self.counts: Counter[Shape] = Counter()
        self.overflows = False
        self.markers: set[str] = set()
        """The spellings of a missing value that the column holds."""
        self._examples: dict[Shape, dict[str, int]] = {}

    def add(self, cells: pa.Array, rows: NDArray[np.int64], limit: int | None) -> None:
        """Count the cells that are not null, or the first `limit` of them."""
        left = pa.record_batch({"cell": cells, "row": rows}).drop_null()[:limit]
        for shape in Shape:
            if not left.num_rows:
                break
            mask = matches(left["cell"], shape.value)
            if mask.true_count:
                self._count(shape, left.filter(mask))
                left = left.filter(pc.invert(mask))

    def count(self, shapes: Collection[Shape]) -> int:
        return sum(self.counts[shape] for shape in shapes)

    def examples(self, shapes: Collection[Shape]) -> list[Example]:
        """Distinct cells of these shapes, in file order."""
        return sorted(Example(row, value) for shape in shapes for value, row in self._examples.get(shape, {}).items())

    def _count(self, shape: Shape, found: pa.RecordBatch) -> None:
        self.counts[shape] += found.num_rows
        if shape is Shape.LONG:
            try:
                found["cell"].cast(pa.int64())
            except pa.ArrowInvalid:
                self.overflows = True
        examples = self._examples.setdefault(shape, {})
        while found.num_rows and len(examples) < MANY_WORDS:
            cell = found["cell"][0]
            examples.setdefault(cell.as_py(), found["row"][0].as_py())
            found = found.filter(pc.not_equal(found["cell"], cell))
