"""What a column's name, type and values suggest, where the user has said nothing."""

import re

import numpy as np

from solid_pg.engine.attributes import kinds
from solid_pg.engine.attributes.base import INTEGERS, NUMBERS, TEXTS, TIMES
from solid_pg.engine.attributes.logarithm import Logarithm, long_tailed
from solid_pg.engine.db.relation import Column
from solid_pg.methods.arrays import Floats

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^(pk|rowid|row_?(names?|number))$)|[a-z](Id|ID)$")
# These apply to a name in lower case, with underscores between its words.
# "customerid" is one, but not "paid", "acid" or "bid".
_SERIAL = re.compile(
    r"(?<![aou])(?<!ac)(?<!_b)(?<!^b)id$|(^|_)(no|nr|num|number|idx|order|seq|serial|row|rownum)$"
    r"|^(index|obs|record|case|column_?[01]|unnamed_*\d*|_+1?)$"
)
_CODE = re.compile(r"(?<!_of_)code$|(^|_)(zip\d?|plz|postal|fips|naics|cd|type|category)$")
_COORDINATE = re.compile(r"(^|_)(lat|latitude|lon|lng|longitude|year)(_|$)")
# A few counts can all differ by chance.
_FEWEST_NUMBERED = 10


def _words(column: Column) -> str:
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", column.name).lower()


def no_feature(column: Column) -> str | None:
    """Why a column is skipped before any row is read."""
    if column.role:
        return column.role
    if column.type_name == "uuid" or (column.type_name in INTEGERS + TEXTS and _IDENTIFIER.search(column.name)):
        return "identifier"
    if column.type_name in TIMES:
        return "timestamp"
    return None if kinds.metrics_for(column) else "no metric for its type"


def numbers_rows(column: Column, numbers: Floats) -> bool:
    """Whether a column is named as row numbers are, and its sampled integers all differ."""
    named = column.type_name in INTEGERS and _SERIAL.search(_words(column))
    return bool(named) and len(np.unique(numbers)) == len(numbers) >= _FEWEST_NUMBERED


def metric(column: Column, numbers: Floats | None = None) -> str | None:
    """The default metric. A quantity's can change once its sampled values, without placeholders, are known."""
    if column.type_name == "time":
        return "cyclic"
    named_as_code = column.type_name in NUMBERS and _CODE.search(_words(column))
    if named_as_code and (column.type_name in INTEGERS or (numbers is not None and (numbers % 1 == 0).all())):
        return "category"
    may_be_log = column.type_name in Logarithm.types and not _COORDINATE.search(_words(column))
    if may_be_log and numbers is not None and long_tailed(numbers):
        return "log"
    return next(iter(kinds.metrics_for(column)), None)
