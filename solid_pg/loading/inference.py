"""The type of each column of a text file, from the census of its cells."""

import shlex
from collections.abc import Sequence, Set

import pyarrow as pa
import pyarrow.compute as pc

from solid_pg.loading import cells
from solid_pg.loading.census import MANY_WORDS, NUMBERS, WORDS, Census, Shape
from solid_pg.loading.source import CellError, Misfit, Options, Plan, Reader, shown

_MARKS = {
    ".": {Shape.POINT, Shape.GROUPED_POINT, Shape.PADDED_POINT},
    ",": {Shape.COMMA, Shape.GROUPED_COMMA, Shape.PADDED_COMMA},
}
_PADDED = {Shape.PADDED, Shape.PADDED_POINT, Shape.PADDED_COMMA}
_UNSURE = {Shape.UNSURE_POINT, Shape.UNSURE_COMMA}
_WHOLE = {Shape.INTEGER, Shape.LONG, Shape.PADDED}
_UNGROUPED = {
    ".": _WHOLE | {Shape.MARKLESS, Shape.POINT, Shape.UNSURE_POINT, Shape.PADDED_POINT},
    ",": _WHOLE | {Shape.MARKLESS, Shape.COMMA, Shape.UNSURE_COMMA, Shape.PADDED_COMMA},
}
_DATES = {Shape.DATE, Shape.TIMESTAMP, Shape.ZONED, Shape.LOCAL_DATE}
_CASTS = (
    ({Shape.BOOLEAN}, "boolean", pa.bool_()),
    ({Shape.DATE}, "date", pa.date32()),
    ({Shape.DATE, Shape.TIMESTAMP}, "timestamp", pa.timestamp("us")),
    ({Shape.ZONED}, "timestamptz", pa.timestamp("us", "UTC")),
)
_NUMERIC = r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?|\[[-+.\d].*"
# Cells beside which a marker may be a label: NA among DE and FR, or ? among + and !.
_LOOKALIKES = {"NA": Shape.INITIALS, "?": Shape.SYMBOL}
# Below this share, a number or a date among text is taken for a chance one, like the film "1917", and gets no note.
_NOTABLE_SHARE = 0.1
# Too like a word to be missing in text, whatever the numbers say: sodium, a language code, a name.
_NEVER_MISSING = {"na", "Na", "Nan"}


def missing_markers(options: Options) -> list[str]:
    """What counts as missing in a column that is not text."""
    return ["", *cells.MISSING_SPELLINGS, *options.nulls]


class Inference:
    """Chooses each column's SQL type and reader. A `tentative` reader stops at any cell that casts doubt on it."""

    def __init__(
        self, censuses: Sequence[Census], options: Options, delimiter: str, plan: Plan, *, tentative: bool
    ) -> None:
        self._options = options
        self._markers = missing_markers(options)
        self._delimiter = delimiter
        self._plan = plan
        self._tentative = tentative
        numeric = [census for census in censuses if census.counts.keys() <= NUMBERS]
        self._file_marks = {mark for census in numeric for mark in _proven_marks(census)}
        self._file_markers = {marker for census in numeric if census.counts for marker in census.markers}

    def choose(self, name: str, census: Census) -> tuple[str, Reader]:
        shapes = census.counts.keys()
        if not shapes:
            return "double precision", self.nothing
        if shapes == {Shape.VECTOR}:
            size = len(cells.split_vectors(pa.array([census.examples(shapes)[0].value]))[0])
            return f"vector({size})", lambda text: cells.read_vectors(cells.split_vectors(self._present(text)), size)
        if casts := [(sql, arrow) for allowed, sql, arrow in _CASTS if shapes <= allowed]:
            sql, arrow = casts[0]
            return sql, lambda text: self._present(text).cast(arrow)
        if shapes & _PADDED or (census.overflows and shapes <= _WHOLE):
            code = census.examples(shapes & _PADDED or {Shape.LONG})[0].value
            self._plan.remark(name, f"text, to keep every digit of codes such as {shown(code)} (or pass --number)")
            return self.text(name, set(cells.MISSING_SPELLINGS) if shapes <= NUMBERS else self._text_markers(census))
        if shapes <= NUMBERS:
            return self.number(name, census, padded=False)
        if not _has_codes(census):
            self._refuse_strays(name, census, NUMBERS, "a number")
        self._refuse_strays(name, census, {Shape.VECTOR}, "a vector")
        explained = self._explain_text(name, census)
        return self.text(name, self._text_markers(census), watch=self._tentative and not explained)

    def nothing(self, text: pa.Array) -> pa.Array:
        """The reader of a column in which no value has been seen."""
        if self._present(text).null_count < len(text):
            raise Misfit("is in a column that was empty")
        return pa.nulls(len(text), pa.float64())

    def text(self, name: str, markers: Set[str] = frozenset(), *, watch: bool = False) -> tuple[str, Reader]:
        """`markers` are missing, as well as those that the user gave. With `watch`, many numbers are a misfit."""

        def read(text: pa.Array) -> pa.Array:
            text = cells.check_text(cells.without(text, ["", *self._options.nulls]))
            found = cells.markers_in(text)
            kept = cells.without(text, list(markers))
            if self._tentative and markers:
                alike = "|".join(shape.value for marker, shape in _LOOKALIKES.items() if marker in markers)
                doubted = set(found) - markers - _NEVER_MISSING
                if doubted or (alike and cells.matches(kept.unique(), alike).true_count):
                    raise Misfit("leaves it to the whole file to show what is missing")
            if watch and cells.matches(text, _NUMERIC).true_count > _NOTABLE_SHARE * len(text):
                raise Misfit("is a number in a column of text")
            for marker in found:
                if marker in markers:
                    self._plan.remark(name, f"{marker} is missing; pass --text COLUMN to keep it")
                else:
                    self._plan.remark(
                        name, f"{marker} is kept as text; pass --null={shlex.quote(marker)} if it is missing"
                    )
            return _composed(kept)

        return "text", read

    def number(self, name: str, census: Census, *, padded: bool) -> tuple[str, Reader]:
        """With `padded`, leading zeros are dropped instead of making the column text."""
        shapes = census.counts.keys()
        mark = self._decimal_mark(name, census)
        whole = shapes <= _WHOLE and not census.overflows
        grouped = not shapes <= _UNGROUPED[mark]
        respell = not whole and (mark == "," or grouped)
        markers = [_respelled_marker(marker, mark) for marker in self._options.nulls]
        if respell:
            self._plan.remark(name, "read with 1.234,5 as 1234.5" if mark == "," else "read with 1,234.5 as 1234.5")

        def read(text: pa.Array) -> pa.Array:
            text = self._present(text)
            if not padded:
                cells.refuse_codes(text)
            if respell:
                text = cells.respelled(text, mark, grouped=grouped)
            values = cells.read_integers(text) if whole else cells.read_floats(text)
            return cells.mask_numbers(values, markers)

        return "bigint" if whole else "double precision", read

    def _present(self, text: pa.Array) -> pa.Array:
        return cells.without(text, self._markers)

    def _text_markers(self, census: Census) -> set[str]:
        """What is missing among labels: a question mark, and whatever marks the file's missing numbers."""
        shapes = census.counts.keys()
        labels = {marker for marker, shape in _LOOKALIKES.items() if shape in shapes}
        if shapes == {Shape.CAPITALS}:  # Among EMEA and APAC, it is North America.
            labels.add("NA")
        return (self._file_markers | {"?"}) - _NEVER_MISSING - labels

    def _decimal_mark(self, name: str, census: Census) -> str:
        if self._options.decimal:
            return self._options.decimal
        marks = _proven_marks(census)
        if len(marks) > 1:
            usual, odd = sorted(_MARKS.values(), key=census.count, reverse=True)
            reason = f"has another decimal mark than {shown(census.examples(usual)[0].value)}"
            raise CellError(name, *census.examples(odd)[0], reason, f"Correct the cell, or pass --text {name}.")
        unsure = census.examples(_UNSURE)
        if marks and unsure and not census.counts.keys() & {Shape.GROUPED_POINT, Shape.GROUPED_COMMA}:
            # Among 2.5 and 3.75, a lone 1,234 may as well be a slip as a thousand.
            foreign = census.examples({Shape.UNSURE_COMMA if marks == {"."} else Shape.UNSURE_POINT})
            if foreign:
                raise _ambiguous(name, *foreign[0])
        if marks or not unsure:
            return marks.pop() if marks else "."
        if len(self._file_marks) == 1:
            return next(iter(self._file_marks))
        if self._file_marks or self._delimiter == ";" or Shape.UNSURE_COMMA in census.counts:
            raise _ambiguous(name, *unsure[0])
        return "."

    def _refuse_strays(self, name: str, census: Census, kind: Set[Shape], noun: str) -> None:
        """Stop if the column is mostly of one kind, or would be but for one recurring marker."""
        others = census.counts.keys() - kind
        strays = census.examples(others)
        if census.count(kind) >= census.count(others) or (census.count(kind) and len(strays) == 1):
            row, value = strays[0]
            marker = shlex.quote(value) if len(value) < 30 and value.isprintable() else "TEXT"
            hint = f"Correct the row, pass --null={marker} if it means missing, or pass --text {name}."
            raise CellError(name, row, value, f"is not {noun}, unlike other cells of the column", hint)

    def _explain_text(self, name: str, census: Census) -> bool:
        """Say why a column is text if it might be taken for something else."""
        for shapes, reason in (
            (NUMBERS | {Shape.VECTOR}, "as only some of its cells are numbers"),
            ({Shape.QUANTITY}, "as numbers with units or symbols are not converted"),
            (_DATES, "as dates are converted only if all are written like 2024-01-31"),
        ):
            if census.count(shapes) >= _NOTABLE_SHARE * census.counts.total():
                self._plan.remark(name, f"text, {reason}")
                return True
        return False


def _has_codes(census: Census) -> bool:
    """Whether the words beside a column's numbers are data, such as tickets, and not slips or marks of a gap."""
    whole = census.counts.keys() & NUMBERS <= _WHOLE
    return len(census.examples(WORDS)) >= MANY_WORDS or (whole and len(census.examples({Shape.CODE})) > 1)


def _proven_marks(census: Census) -> set[str]:
    return {mark for mark, shapes in _MARKS.items() if census.count(shapes)}


def _respelled_marker(marker: str, mark: str) -> str:
    try:
        return str(cells.respelled(pa.array([marker]), mark, grouped=True)[0].as_py())
    except Misfit:
        return marker


def _ambiguous(name: str, row: int, value: str) -> CellError:
    hint = "Give the decimal mark with --decimal=. or --decimal=,"
    return CellError(name, row, value, "may have a decimal mark or a thousands separator", hint)


def _composed(text: pa.Array) -> pa.Array:
    """Unicode NFC, so that a label is one value whichever system typed its accents."""
    if cells.raw(text)[0].max(initial=0) < 0xCC:  # In UTF-8, combining marks start at 0xCC80.
        return text
    return pc.utf8_normalize(text, "NFC")
