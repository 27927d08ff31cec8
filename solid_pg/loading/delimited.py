"""CSV and TSV files, read in batches of trimmed strings."""

import contextlib
import csv
import dataclasses
import itertools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.loading import cells, names
from solid_pg.loading.census import Census
from solid_pg.loading.inference import Inference, missing_markers
from solid_pg.loading.layout import MAX_ROW_BYTES, Layout, find_layout, open_text
from solid_pg.loading.source import Batch, Column, Notice, Options, Plan, shown

# Cells of a column that give its first, tentative type. This affects speed alone: a later misfit starts a full survey.
_SAMPLE_CELLS = 3000
_TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@contextlib.contextmanager
def open_delimited(path: Path, options: Options, notice: Notice) -> Iterator["Delimited"]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_explained(path, options))
        layout = find_layout(path, options, notice)
        if layout.spaced_quotes:
            # Arrow sees a quote only at the very start of a field, so it gets a copy without the spaces.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "copy.csv"
            with open_text(path, options.encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
                rows = csv.reader(text, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
                csv.writer(out, delimiter=layout.delimiter).writerows(rows)
            path, options = copy, dataclasses.replace(options, encoding="utf-8")
        yield Delimited(path, options, layout, notice)


@contextlib.contextmanager
def _explained(path: Path, options: Options) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        hint = "Save it as UTF-8 CSV, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        raise SolidError(f"{path} is not {options.encoding} text", hint, BAD_DATA) from error
    except (pa.ArrowInvalid, csv.Error) as error:
        hint = f"Look for a quote that is never closed, or a row of over {MAX_ROW_BYTES >> 20} MB."
        raise SolidError(f"cannot split {path} into rows: {error}", hint, BAD_DATA) from error


class Delimited:
    """A text file as a Source. Rows are numbered as a spreadsheet shows them."""

    def __init__(self, path: Path, options: Options, layout: Layout, notice: Notice) -> None:
        self._path = path
        self._options = options
        self._layout = layout
        self._names = names.column_names(layout.labels, notice)
        self._text = names.resolve(options.text, self._names)
        self._number = names.resolve(options.number, self._names)
        self._quotes_checked = False

    def plan(self, *, whole_file: bool) -> Plan:
        layout, plan = self._layout, Plan()
        censuses = self._survey(whole_file)
        inference = Inference(censuses, self._options, layout.delimiter, plan, tentative=not whole_file)
        last_used = max((at for at, census in enumerate(censuses) if census.counts), default=0)
        for at, (name, label, census) in enumerate(zip(self._names, layout.labels, censuses, strict=True)):
            if at >= layout.named and census.counts:
                row, value = census.examples(census.counts)[0]
                raise SolidError(
                    f"row {row} has {shown(value)} in field {at + 1}, but the header has only {layout.named} fields",
                    "Name every column, and put quotes around cells that hold the separator.",
                    BAD_DATA,
                )
            sql: str | None
            if name in self._text:
                sql, read = inference.text(name)
            elif name in self._number:
                sql, read = inference.number(name, census, padded=True)
            elif not label and not census.counts and (self._options.header is not False or at > last_used):
                sql, read = None, inference.nothing
            else:
                sql, read = inference.choose(name, census)
            plan.columns.append(Column(name, label, sql, read))
        return plan

    def batches(self) -> Iterator[Batch]:
        held = None
        for batch in self._read():
            if held:
                yield held
            held = batch
        if held and len((last := self._without_totals(held)).rows):
            yield last

    def _survey(self, whole_file: bool) -> list[Census]:
        censuses = [Census() for _ in self._names]
        markers = missing_markers(self._options)
        for batch in itertools.islice(self.batches(), None if whole_file else 1):
            for census, text in zip(censuses, batch.cells, strict=True):
                census.add(cells.without(text, markers), batch.rows, None if whole_file else _SAMPLE_CELLS)
                census.markers.update(cells.markers_in(text))
        return censuses

    def _read(self) -> Iterator[Batch]:
        blanks: list[int] = []
        count = self._layout.skip
        for block in self._blocks(blanks):
            rows = np.arange(count + 1, count + 1 + block.num_rows)
            count += block.num_rows
            # Arrow has left these rows out, so each moves the numbers after it up by one.
            rows += np.searchsorted(np.array(blanks, np.int64) - np.arange(len(blanks)), rows, side="right")
            if not self._quotes_checked and any(_has_line_break(text) for text in block.columns):
                self._check_quotes()
            trimmed = [pc.utf8_trim_whitespace(text) for text in block.columns]
            filled = np.logical_or.reduce([np.diff(cells.raw(text)[1]) > 0 for text in trimmed])
            if filled.all() and len(filled):
                yield Batch(trimmed, rows)
            elif filled.any():
                yield Batch([text.filter(filled) for text in trimmed], rows[filled])

    def _blocks(self, blanks: list[int]) -> Iterator[pa.RecordBatch]:
        """Arrow's batches. The numbers of blank rows that it drops are appended to `blanks`."""
        layout = self._layout
        ragged: list[arrow_csv.InvalidRow] = []

        def on_odd_width(row: arrow_csv.InvalidRow) -> str:
            if row.text.replace(layout.delimiter, "").strip('" \t\r\n\u00a0\x1a'):
                ragged.append(row)
                return "error"
            blanks.append(row.number)
            return "skip"

        reading = arrow_csv.ReadOptions(
            column_names=self._names,
            skip_rows_after_names=layout.skip,
            block_size=MAX_ROW_BYTES,
            encoding=self._options.encoding,
            use_threads=False,  # With threads, Arrow does not number the rows that it rejects.
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_odd_width,
        )
        converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string()))
        try:
            with arrow_csv.open_csv(self._path, reading, parsing, converting) as reader:
                yield from reader
        except pa.ArrowInvalid as error:
            if not ragged:
                self._check_quotes()  # Reading the text again names the cause, be it a quote or the encoding.
                raise
            row = ragged[0]
            raise SolidError(
                f"row {row.number} has {row.actual_columns} fields, not {row.expected_columns}: {shown(row.text)}",
                f"Correct or remove the row. A cell that holds {layout.delimiter!r} needs quotes around it.",
                BAD_DATA,
            ) from error

    def _check_quotes(self) -> None:
        """Tell a cell of several lines from a stray quote, after which Arrow swallows rows without complaint."""
        rows = 0
        with open_text(self._path, self._options.encoding) as text:
            try:
                for _ in csv.reader(text, delimiter=self._layout.delimiter, strict=True):
                    rows += 1
            except csv.Error as error:
                hint = 'Close the quote. Inside a quoted cell, write a quote as "".'
                raise SolidError(f"row {rows + 1} has a quote that is not closed", hint, BAD_DATA) from error
        self._quotes_checked = True

    def _without_totals(self, batch: Batch) -> Batch:
        column = next(text for text in batch.cells if text[-1].as_py())
        label = column[-1].as_py()
        if self._options.totals == "drop":
            return Batch([text[:-1] for text in batch.cells], batch.rows[:-1])
        if not self._options.totals and _TOTALS.fullmatch(label) and pc.equal(column, label).true_count == 1:
            hint = "Pass --totals drop to leave it out, or --totals keep if it is data."
            raise SolidError(f"row {batch.rows[-1]} starts with {label!r}, like a row of totals", hint, BAD_DATA)
        return batch


def _has_line_break(text: pa.Array) -> bool:
    data = cells.raw(text)[0]
    return bool(((data == ord("\n")) | (data == ord("\r"))).any())
