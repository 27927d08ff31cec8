import math
from datetime import UTC, date, datetime

import pytest

from solid_pg.errors import SolidError

FLOAT = "double precision"


def column(cells, separator=";"):
    return f"k{separator}v\n" + "".join(f'k{separator}"{cell}"\n' for cell in cells)


READINGS = [
    (["1", "", "NA", "n/a", "NaN", "NULL", "-2", "+3"], "bigint", [1, None, None, None, None, None, -2, 3]),
    (["9007199254740993", "9223372036854775807"], "bigint", [2**53 + 1, 2**63 - 1]),
    (["1", "0.5", "1e3", "-inf", ".25"], FLOAT, [1, 0.5, 1000, -math.inf, 0.25]),
    (["1,5", "1,234", "2"], FLOAT, [1.5, 1.234, 2]),
    (["1.234,5", "1.234", "1 234,5"], FLOAT, [1234.5, 1234, 1234.5]),
    (["1,234.5", "1,234", "1,000,000"], FLOAT, [1234.5, 1234, 1e6]),
    (["NA", ""], FLOAT, [None, None]),
    (["00501", "10001", ""], "text", ["00501", "10001", None]),
    (["12345678901234567890123", "1"], "text", ["12345678901234567890123", "1"]),
    (["00501", "NA"], "text", ["00501", None]),
    (["B/7 204", "3105", "88", "XY 19", "4"], "text", ["B/7 204", "3105", "88", "XY 19", "4"]),
    (["1", "?", "3"], "bigint", [1, None, 3]),
    (["cook", "?", "why?"], "text", ["cook", None, "why?"]),
    (["+", "?", "!"], "text", ["+", "?", "!"]),
    (["DE", "NA", "None"], "text", ["DE", "NA", "None"]),
    (["TRUE", "false", "NA"], "boolean", [True, False, None]),
    (["1969-07-20", "NA"], "date", [date(1969, 7, 20), None]),
    (
        ["2024-01-31 10:30", "2024-02-01"],
        "timestamp without time zone",
        [datetime(2024, 1, 31, 10, 30), datetime(2024, 2, 1)],
    ),
    (["2024-01-31T10:30:00+02:00"], "timestamp with time zone", [datetime(2024, 1, 31, 8, 30, tzinfo=UTC)]),
    (["01/02/2024"], "text", ["01/02/2024"]),
    (["[1,2.5]", "", "[ -3e2, 4 ]", "[nan,nan]"], "vector(2)", ["[1,2.5]", None, "[-300,4]", None]),
    (["[1. 2.]", "[ 3.   4.5]"], "vector(2)", ["[1,2]", "[3,4.5]"]),
]

REFUSALS = [
    (["1", "-", "3"], "row 3, column \"v\": '-' is not a number"),
    (["1", "2", "unknown", "refused", "3"], "row 4, .* is not a number"),
    (["1.5", "2.5", "3.5", "1O.5", "2kg"], "row 5, .* is not a number"),
    ([*range(20), *(f"({n})" for n in range(12))], "row 22, .* is not a number"),
    (["-", "-", "-", "3"], "row 2, .* is not a number"),
    (["1", "#DIV/0!"], "row 3, .* is not a number"),
    (["1,234", "5"], "'1,234' may have a decimal mark or a thousands separator"),
    (["1.234", "5"], "'1.234' may have a decimal mark"),
    (["1.5", "2.5", "1,234"], "'1,234' may have a decimal mark"),
    (["1.5", "2.5", "3,5"], "row 4, .* has another decimal mark"),
    (["1", "1e999"], "row 3, .* too large"),
    (["[1,2]", "[1,2]", "[1,2,3]"], "row 4, .* has 3 dimensions, but the column's first vector has 2"),
    (["[1,2]", "[1,nan]"], "row 3, .* missing or infinite element"),
    (["[1,2]", "[1,2"], "row 3, .* is not a vector"),
    (["2024-01-31", "2024-02-30"], "row 3, .* is not a valid date"),
    (["a", "b\0"], "row 3, .* NUL"),
]


def test_readings(loaded):
    for cells, sql, values in READINGS:
        result = loaded(column(cells))
        assert (result.types["v"], result.last) == (sql, values), cells


def test_refusals(loaded):
    for cells, message in REFUSALS:
        with pytest.raises(SolidError, match=message):
            loaded(column(cells))


def test_text_that_resembles_something_else_is_reported(loaded):
    for cells, note in [
        (["007", "8"], "codes such as '007'"),
        (["12%", "$3.50"], "units or symbols"),
        (["1", "a", "b", "c"], "only some of its cells are numbers"),
        (["31.01.2024"], "dates"),
        (["male", "NA"], "--null=NA"),
    ]:
        assert note in loaded(column(cells)).notes
    assert loaded(column(["1. Yes", "2. No"])).notes == ""


def test_options_settle_the_type(loaded):
    assert loaded(column(["?", "-200", "-200,0", "1,5"]), nulls=("?", "-200")).last == [None, None, None, 1.5]
    assert loaded(column(["1.0", "1000.0"]), nulls=("1,000",)).last == [1, None]
    assert loaded(column(["male", "NA"]), nulls=("NA",)).last == ["male", None]
    assert loaded(column(["1,234"]), decimal=",").last == [1.234]
    assert loaded(column(["1,234"]), decimal=".").last == [1234]
    assert loaded(column(["1", "2", "3+"]), text=("V",)).last == ["1", "2", "3+"]
    assert loaded(column(["08", "10"]), number=("v",)).last == [8, 10]
    assert loaded(column(["01", "02", "03", "04,5"]), number=("v",)).last == [1, 2, 3, 4.5]
    with pytest.raises(SolidError, match='no column "w"'):
        loaded(column(["1"]), text=("w",))


def test_the_marker_of_missing_numbers_is_missing_in_text_too(loaded):
    def beside(number, *texts, **options):
        return loaded(f"n,v\n{number},\n" + "".join(f"1,{text}\n" for text in texts), **options)

    result = beside("NA", "MALE", "FEMALE", "NA", "N/A")
    assert result.last == [None, "MALE", "FEMALE", None, "N/A"]
    assert "v: NA is missing" in result.notes
    for number, texts in [("", ["male"]), ("NA", ["DE", "Asia"]), ("NA", ["EMEA", "APAC"])]:
        assert beside(number, *texts, "NA").last[-1] == "NA"
    assert beside("Na", "Fe", "Na").last[-1] == "Na"
    assert beside("NA", "male", "NA", text=("v",)).last[-1] == "NA"


def test_a_late_code_keeps_na_as_text(loaded, small_batches):
    assert loaded("n,v\nNA,NA\n" + "1,Asia\n" * 300 + "1,EU\n").last[0] == "NA"


def test_a_late_marker_among_numbers_is_missing_in_early_text(loaded, small_batches):
    assert loaded("n,v\n1,NA\n" + "1,Asia\n" * 300 + "NA,Asia\n").last[0] is None


def test_many_different_words_make_numbers_text(loaded, small_batches):
    cells = [*map(str, range(300)), *(f"lot {letter}" for letter in "abcdefghij")]
    result = loaded(column(cells))
    assert result.last == cells
    assert "only some of its cells are numbers" in result.notes


def test_other_columns_settle_the_decimal_mark(loaded):
    assert loaded("a;b\n0,5;1,234\n").last == [1.234]
    assert loaded("a;b\n0.5;1.234\n").last == [1.234]
    assert loaded("a,b\nx,1.234\n").last == [1.234]


def test_late_rows_change_the_type(loaded, small_batches):
    for early, late, values in [
        ("1", "2.5", (1, 2.5)),
        ("1", "007", ("1", "007")),
        ("", "word", (None, "word")),
        ("NA", "[1,2]", (None, "[1,2]")),
        ("1,234", "0,5", (1.234, 0.5)),
        ("true", "maybe", ("true", "maybe")),
    ]:
        assert loaded(column([early] * 300 + [late])).last == [values[0]] * 300 + [values[1]]
    assert loaded("a,b,\n" + "x,1,\n" * 300 + "x,1,late\n").last == [None] * 300 + ["late"]


def test_late_rows_are_checked_like_early_ones(loaded, small_batches):
    for cells in (["1"] * 300 + ["0x1F"], ["-"] * 300 + ["1"] * 100):
        with pytest.raises(SolidError, match="is not a number"):
            loaded(column(cells))
    with pytest.raises(SolidError, match="may have a decimal mark"):
        loaded(column(["1,5"] * 300 + ["1.234"]))
