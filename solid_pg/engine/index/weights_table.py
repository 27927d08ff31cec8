"""The table that holds an index's network: a row for each unit, which SQL multiplies by a row's values."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import Operand
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.functions import GUARD
from solid_pg.engine.db.numerals import number_lists
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.tables import create_private_table
from solid_pg.engine.index.design import Design

# The layers of the table of weights. The hidden ones count from 1.
CONSTANTS, OUTPUTS, LOGITS, FIRST_PROJECTION = 0, 10, 11, 20
POSITION_BITS = 255
"""The low bits of a rare label's hash, which say which of the label attributes it belongs to."""


def placement(design: Design, position: int, centre: Any = 0.0) -> tuple[Any, float, bool]:
    """The offset and factor that take mapped values, made unit length if need be, to centred coordinates."""
    offset, factor, unit = design.packing.coded[position].placement(design.settings.profiles[position])
    return offset + np.asarray(centre, np.float64) / factor, factor, unit


def _rows(db: Database, design: Design) -> Iterator[dict[str, Any]]:
    """Of the table of weights. They are negated, because `<#>` is the negative inner product."""
    encoder = design.coder.encoder
    basis, student = encoder.basis, encoder.student

    def units(layer: int, weights: Any, **columns: Any) -> Iterator[dict[str, Any]]:
        for i, text in enumerate(number_lists(-weights.T, digits=9)):
            yield {"layer": layer, "unit": i + 1, "w": text} | {name: int(c[i]) for name, c in columns.items()}

    offsets, factors = [], []
    for position in design.numbers:
        offset, factor, _ = placement(design, position)
        offsets += offset.tolist()
        factors.append(factor)
    for i, vector in enumerate(design.vectors):
        centre, factor, _ = placement(design, vector.position, vector.projection.centre)
        size = vector.projection.size
        if vector.projection.axes is None:
            offsets += centre.tolist()
            factors += [factor] * size
            continue
        offsets += [0.0] * size
        as_stored = vector.as_pgvector(Operand("x", vector.attribute.column.type_name))
        factors += [factor if as_stored else 1.0] * size
        stored = {"w": number_lists(centre[None], digits=9)[0]} if as_stored else {"offsets": centre.tolist()}
        yield {"layer": FIRST_PROJECTION + i, "unit": 0} | stored
        yield from units(FIRST_PROJECTION + i, vector.projection.axes)
    constants = {"offsets": offsets, "factors": factors, "limits": student.limits.tolist()}
    yield {
        "layer": CONSTANTS,
        "unit": 0,
        "hashes": [h for hashes in slot_hashes(db, design) for h in (*hashes, None)],
    } | constants
    for layer, weights in enumerate(student.layers[:-1], 1):
        yield from units(layer, weights)
    count = basis.continuous + len(encoder.doubts)
    outputs = student.layers[-1][:, :count] * np.concatenate([np.ones(basis.continuous), encoder.doubts])
    yield from units(OUTPUTS, outputs)
    owners = np.repeat(np.arange(len(basis.labels)) + 1, basis.slots)
    yield from units(LOGITS, student.layers[-1][:, count:], owner=owners)


def write_weights_table(db: Database, design: Design) -> None:
    """Whoever may search may read it. It holds hashes of the learnt labels, and no label itself."""
    table = design.name("network")
    create_private_table(
        db,
        table,
        f"""layer smallint, unit smallint, owner smallint, w {design.pgvector}.vector,
            offsets double precision[], factors double precision[], limits double precision[],
            hashes bigint[]""",
        "The network of a solid_pg index.",
    )
    rows = json.dumps(list(_rows(db, design)), allow_nan=False)
    db.rows(f"INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::json)", rows)
    # Always true, but PostgreSQL raises its own error for a column that the caller may not read.
    readable = f"NOT EXISTS (SELECT ROW({design.column_list('t')}) FROM {design.relation.sql} t WHERE false)"
    db.rows(f"CREATE POLICY {ident(GUARD)} ON {table} FOR SELECT USING ({readable})")
    db.rows(f"GRANT SELECT ON {table} TO PUBLIC")


def placed_hash(label_hash: int, place: int) -> int:
    return label_hash & ~POSITION_BITS | place


def slot_hashes(db: Database, design: Design) -> list[list[int]]:
    """For each label attribute, the hashes of its learnt labels as a sketch holds them."""
    return [
        [placed_hash(h, place) for h in design.packing.coded[p].label_hashes(db, design.settings.profiles[p])]
        for place, p in enumerate(design.labels)
    ]
