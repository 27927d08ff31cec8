"""SQL that reads a value as a label, and compares labels as their column does."""

from collections.abc import Sequence

from solid_pg.engine.attributes import placeholders
from solid_pg.engine.attributes.base import INTEGERS, NUMBERS, TEXTS, Attribute, Operand, op, when
from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.db.relation import Column

BYTEWISE = 'pg_catalog."C"'


def label(x: Operand) -> str:
    """A value as text, which no setting changes. Only an enum's, a boolean's and a UUID's is not immutable."""
    if x.type_name in INTEGERS:
        return f"{x.sql}::pg_catalog.text"
    if x.type_name in NUMBERS:
        number = f"{x.sql}::numeric"
        finite = op(f"pg_catalog.abs({number})", "<", "'Infinity'::numeric")
        return when(finite, f"pg_catalog.trim_scale({number})::pg_catalog.text")
    return x.text


def comparable(column: Column, text: str) -> str:
    """A label's text, such that its equality and its hash are the column's."""
    if column.type_name.endswith("citext"):
        return f'pg_catalog.lower(({text}) COLLATE pg_catalog."default")'
    # A COLLATE clause keeps postgres_fdw from sending an expression to a shard.
    return f"(({text}) COLLATE {column.collation})" if column.collation else f"({text})"


def comparables(column: Column, texts: Sequence[str]) -> str:
    return array(comparable(column, f"{literal(text)}::pg_catalog.text") for text in texts)


def hashed(text: str) -> str:
    return f"pg_catalog.hashtextextended({text}, 0)"


def real_label(attribute: Attribute, x: Operand) -> str | None:
    """SQL that is true unless a label is a placeholder. None if there is nothing to test."""
    blank = placeholders.BLANK in attribute.placeholders and x.type_name in TEXTS
    tests = [placeholders.not_blank(label(x))] if blank else []
    if named := [text for text in attribute.placeholders if text != placeholders.BLANK or not blank]:
        column = attribute.column
        tests.append(op(comparable(column, label(x)), "<>", f"ALL ({comparables(column, named)})"))
    return " AND ".join(tests) or None
