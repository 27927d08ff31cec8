"""Both sides of a join, read into memory by one statement with the caller's rights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from solid_pg.engine import memory
from solid_pg.engine.attributes.base import Attribute, Operand, op
from solid_pg.engine.attributes.coordinates import batch_rows
from solid_pg.engine.attributes.custom import as_caller
from solid_pg.engine.attributes.labels import BYTEWISE
from solid_pg.engine.attributes.packing import Packing, Records
from solid_pg.engine.attributes.series import Series
from solid_pg.engine.attributes.sets import Set
from solid_pg.engine.db.database import Backend, Row, value
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Column, Relation
from solid_pg.errors import BAD_DATA, OVER_LIMIT, SolidError
from solid_pg.methods.arrays import Array

# A join's peak stays below about three times its packed rows, and this much for each row's key and answers.
_COPIES, _ROW_BYTES = 3, 400
# A text has about a trigram for each letter.
_MEMBER_BYTES = 8


class Source(NamedTuple):
    relation: Relation
    key: Sequence[Column]
    filter: str | None

    def has(self, name: str) -> bool:
        return any(column.name == name for column in self.relation.columns)

    def operand(self, attribute: Attribute) -> Operand:
        """Its column of that name, as a type that the attribute can measure; NULL if it has none."""
        column, (sql_type, type_name) = attribute.column, attribute.query_type
        if not self.has(attribute.name):
            return Operand(f"(NULL::{column.sql_type})", column.type_name)
        if self.relation.column(attribute.name).sql_type == column.sql_type:
            return Operand(f"t.{ident(attribute.name)}", column.type_name)
        return Operand(f"(t.{ident(attribute.name)}::{sql_type})", type_name)

    def rows(self, names: Sequence[str]) -> str:
        """A FROM item `t`. The filter sees the table under its own name, and the line break ends any comment in it."""
        wanted = dict.fromkeys([*(column.name for column in self.key), *filter(self.has, names)])
        where = f" WHERE ({self.filter}\n)" if self.filter is not None else ""
        return f"(SELECT {', '.join(map(ident, wanted))} FROM {self.relation.sql}{where}) t"


@dataclass
class Texts:
    """The values of an attribute that is measured as text, each stored once. The first is None."""

    distinct: dict[str | None, int] = field(default_factory=lambda: {None: 0})
    parts: list[Array] = field(default_factory=list)

    def add(self, texts: list[str | None]) -> None:
        distinct = self.distinct
        self.parts.append(np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int32))

    @property
    def chosen(self) -> Array:
        """Each row's value, as its place in `distinct`."""
        return np.concatenate([np.empty(0, np.int32), *self.parts])


@dataclass(frozen=True)
class Loaded:
    """The rows of one source after another, each source in the order of its key."""

    packing: Packing
    """Of the attributes at `packed`."""
    packed: list[int]
    records: list[Records]
    """In batches, which whoever converts them takes out."""
    digests: Array
    """A hash of each packed row."""
    texts: dict[int, Texts]
    """The other attributes, by position."""
    keys: list[Array]
    """For each column of the widest key, each row's value as an element of an array literal."""
    sources: Array
    groups: Array
    """Equal for rows with equal values in `same`; -1 if one is NULL."""


def check_widths(db: Backend, source: Source, attributes: Sequence[Attribute], relation: Relation) -> None:
    """A query's vector of another length would otherwise count as missing."""
    for attribute in attributes:
        if isinstance(attribute, Series) and source.has(attribute.name):
            width = f"({attribute.width_of(source.operand(attribute).sql)})"
            wrong = op(width, "<>", f"ALL (ARRAY[0, {attribute.width}])")
            with as_caller(db):
                found = value(db, f"SELECT {width} FROM {source.rows([attribute.name])} WHERE {wrong} LIMIT 1")
            if found:
                raise SolidError(
                    f'column "{attribute.name}" of {relation.label} has {attribute.width} dimensions, '
                    f"but that of {source.relation.label} has {found if found > 0 else 'nested arrays'}",
                    "Give every dimension, or leave the column out.",
                    BAD_DATA,
                )


def _select(sources: Sequence[Source], attributes: Sequence[Attribute], packed: list[int], same: Sequence[str]) -> str:
    packing = Packing([attributes[i] for i in packed])
    branches, order = [], []
    for place, source in enumerate(sources):
        values = [source.operand(attribute) for attribute in attributes]
        fields = {"source": str(place), "packed": packing.sql([values[i] for i in packed])}
        for i, attribute in enumerate(attributes):
            if i not in packed:  # A set's members are found later, once for each distinct value.
                text = values[i].text if isinstance(attribute, Set) else attribute.sampled_text(values[i])
                fields[f"text{i}"] = f"({text}) COLLATE {BYTEWISE}"
        key = [Operand(f"t.{ident(column.name)}", column.type_name).text for column in source.key]
        key += ["NULL"] * (max(len(other.key) for other in sources) - len(key))
        fields |= {f"key{i}": f"({text}) COLLATE {BYTEWISE}" for i, text in enumerate(key)}
        shown = list(fields)
        for other, each in enumerate(sources):
            for i, column in enumerate(each.key):
                fields[f"order{other}_{i}"] = (
                    f"t.{ident(column.name)}" if other == place else f"NULL::{column.sql_type}"
                )
        order = [name for name in fields if name not in shown]
        fields |= {f"same{i}": f"t.{ident(name)}" for i, name in enumerate(same)}
        rows = source.rows([*(attribute.name for attribute in attributes), *same])
        branches.append(f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in fields.items())} FROM {rows}")
    if same:
        columns = ", ".join(f"same{i}" for i in range(len(same)))
        known = op(f"pg_catalog.num_nulls({columns})", "=", "0")
        shown.append(f"CASE WHEN {known} THEN pg_catalog.dense_rank() OVER (ORDER BY {columns}) ELSE 0 END AS same")
    order = ["source"] * (len(sources) > 1) + order
    return f"SELECT {', '.join(shown)} FROM ({' UNION ALL '.join(branches)}) u ORDER BY {', '.join(order)}"


def _element(text: str | None) -> str:
    if text is None:
        return "NULL"
    return text if text.isdigit() else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _check_memory(relation: Relation, rows: int, held: int) -> None:
    """A backend that the kernel kills takes the whole server down with it."""
    allowed = memory.total_bytes() // 2
    if _COPIES * held + _ROW_BYTES * rows > allowed:
        raise SolidError(
            f"more than {rows} rows of {relation.label} do not fit in {allowed // 2**20} MB, half of the memory",
            "Work on a part at a time, with filter.",
            OVER_LIMIT,
        )


def load(db: Backend, sources: Sequence[Source], attributes: Sequence[Attribute], same: Sequence[str]) -> Loaded:
    packed = [i for i, attribute in enumerate(attributes) if not attribute.measured_as_text]
    packing = Packing([attributes[i] for i in packed])
    texts = {i: Texts() for i in range(len(attributes)) if i not in packed}
    keys: list[list[str]] = [[] for _ in range(max(len(source.key) for source in sources))]
    records, digests, places, groups = [], [], [], []

    def column(batch: list[Row], name: str) -> list[str | None]:
        return [row[name] for row in batch]

    size, held = batch_rows(packing.dtype.itemsize), 0
    with as_caller(db):
        for batch in db.batches(_select(sources, attributes, packed, same), size):
            records.append(packing.unpack(row["packed"] for row in batch))
            digests.append(b"".join([blake2b(row["packed"], digest_size=8).digest() for row in batch]))
            for i, values in texts.items():
                values.add(found := column(batch, f"text{i}"))
                held += _MEMBER_BYTES * sum(map(len, filter(None, found)))
            for i, key in enumerate(keys):
                key += map(_element, column(batch, f"key{i}"))
            places += column(batch, "source")
            groups += [row["same"] - 1 for row in batch] if same else [0] * len(batch)
            held += records[-1].nbytes
            _check_memory(sources[0].relation, len(places), held)
            db.tick(f"read {len(places)} rows")
    return Loaded(
        packing,
        packed,
        records,
        np.frombuffer(b"".join(digests), np.uint64),
        texts,
        [np.array(key, object) for key in keys],
        np.array(places, np.int8),
        np.array(groups, np.int64),
    )
