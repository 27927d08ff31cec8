"""Building, importing and dropping an index.

A build is one transaction. It encodes the table while writes go on, catches up with them, and blocks writers only
from the last catch-up until it commits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Coded
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.packing import Packing
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import Part, descriptions
from solid_pg.engine.db.database import EXACT_TEXT, Backend, changed, require_read_committed, value
from solid_pg.engine.db.functions import drop_public
from solid_pg.engine.db.relation import Key, Relation, primary_key
from solid_pg.engine.distance.query_sql import JsonQuery, write_weights
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import learning, triggers
from solid_pg.engine.index.calibration import calibrated
from solid_pg.engine.index.catch_up import CatchUp
from solid_pg.engine.index.design import Design
from solid_pg.engine.index.encoder_sql import EncoderSql
from solid_pg.engine.index.filter_sql import write_filter
from solid_pg.engine.index.measure_sql import write_measure
from solid_pg.engine.index.overloads import write_overloads
from solid_pg.engine.index.ranking_sql import write_matched
from solid_pg.engine.index.search_sql import PUBLIC, SearchSql
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.index.side_table import SideTable
from solid_pg.errors import NOT_READY, UNSUPPORTED, SolidError
from solid_pg.methods import storage
from solid_pg.methods.index.training import Coder


def _indexable(db: Backend, relation: Relation, attributes: Sequence[Attribute]) -> Key:
    label = relation.label
    key = primary_key(db, relation)
    if not key:
        raise SolidError(f"{label} has no primary key", "Add one: an index names rows by their key.", NOT_READY)
    if not key.plain:
        raise SolidError(
            f"the key of {label} is of a composite, range or array type", "Key it by plain columns.", UNSUPPORTED
        )
    if relation.kind == "r" and value(db, "SELECT true FROM pg_inherits WHERE inhparent = $1::oid", str(relation.oid)):
        raise SolidError(f"{label} has inheritance children", "Index a plain or partitioned table.", UNSUPPORTED)
    for attribute in attributes:
        if attribute.column.virtual:
            raise SolidError(f'column "{attribute.name}" of {label} is virtual', "Make it STORED.", UNSUPPORTED)
    if not any(isinstance(attribute, Coded) for attribute in attributes):
        raise SolidError(f"every attribute of {label} has a custom metric", "Search with solid_dist.", UNSUPPORTED)
    relation.require_all_rows()
    require_read_committed(db, "an index")
    return key


def create(
    db: Backend,
    relation: Relation,
    sample_rows: int | None = None,
    seed: int | None = None,
    alone: Sequence[str] | None = None,
) -> None:
    sample_rows = limits.whole("sample_rows", sample_rows, limits.DEFAULT_TRAINING_ROWS, 2, limits.MOST_TRAINING_ROWS)
    seed = limits.whole("seed", seed, 0, 0, limits.SEED)
    catalog.lock(db, relation)
    fitted = catalog.require(db, relation, ModelSettings)
    if fitted.settings.method != "default":
        raise SolidError("an index needs the default method", f"Run {relation.call('solid_fit')} first.", NOT_READY)
    attributes = fitted.attributes(relation)
    factors = learning.stand_ins(fitted.settings.correlations, fitted.settings.threshold)
    learn_and_build(db, relation, attributes, sample_rows, seed, alone, factors)


def recreate(db: Backend, relation: Relation, former: Part[IndexSettings]) -> None:
    """Build anew for the present model, with the former options."""
    fitted = catalog.require(db, relation, ModelSettings).attributes(relation)
    vectors = learning.vector_positions(fitted)
    alone = [name for position in former.settings.alone if (name := former.columns[position]) in vectors]
    create(db, relation, former.settings.sample_rows, former.settings.seed, alone)


def learn_and_build(
    db: Backend,
    relation: Relation,
    attributes: Sequence[Attribute],
    sample_rows: int,
    seed: int,
    alone: Sequence[str] | None,
    factors: list[float],
) -> None:
    _indexable(db, relation, attributes)
    positions = learning.positions_alone(relation, attributes, alone)
    settings, coder = learning.learn(
        db, relation, attributes, sample_rows=sample_rows, seed=seed, alone=positions, factors=factors
    )
    _build(db, relation, attributes, settings, coder)


def restorer(
    db: Backend, relation: Relation, attributes: Sequence[Attribute], settings: IndexSettings, payload: bytes
) -> Callable[[], None]:
    """The step that builds an index with an exported encoder. Raises ValueError if that is damaged."""
    coder = storage.loads(payload, Coder)
    coordinates = Coordinates(db, Packing(attributes), settings.profiles)
    coder.check(coordinates.space, coordinates.geometries)
    learning.positions_alone(relation, attributes, [attributes[position].name for position in settings.alone])
    graphs = 1 + len(settings.alone)
    if (len(settings.stand_ins), len(settings.candidates), len(settings.reaches)) != (len(attributes), graphs, graphs):
        raise ValueError("the index's settings do not match its attributes")
    for number in (
        *settings.stand_ins,
        *settings.candidates,
        *settings.reaches,
        settings.unstored,
        settings.near_candidates,
        settings.near_reach,
        settings.extent,
        settings.table_rows,
    ):
        limits.bounded(number or 0, 0, 1e38)
    return partial(_build, db, relation, attributes, settings, coder)


def _build(
    db: Backend, relation: Relation, attributes: Sequence[Attribute], settings: IndexSettings, coder: Coder
) -> None:
    functions = replace(catalog.functions(db, relation), retired=catalog.retired(db, relation, IndexSettings.kind))
    design = Design(functions, _indexable(db, relation, attributes), attributes, settings, coder)
    side = SideTable(design)
    with changed(db.rows, EXACT_TEXT):
        db.elevated(lambda: _write_objects(db, design))
        catch_up = CatchUp(db, relation, side)
        rows = side.fill(db, replace=False)
        db.notice(f"{relation.label}: building the graph over {rows} rows")
        db.elevated(lambda: side.finish(db))
        db.elevated(SearchSql(design).write)
        settings, trial = calibrated(db, design, rows)
        design = replace(design, settings=settings)
        db.elevated(lambda: write_named(design))
        settings = replace(settings, recall=trial.recall())
        catch_up.finish()
    part = Part("", design.functions.prefix, design.columns, descriptions(attributes), settings, storage.dumps(coder))
    catalog.save(db, relation, part)
    triggers.attach(db, design)
    catalog.sweep(db, part.prefix)
    measured = "" if settings.recall is None else f"; recall@10 against exact search is {settings.recall:.2f}"
    db.notice(f"{relation.label}: indexed {rows} rows{measured}")


def _write_objects(db: Backend, design: Design) -> None:
    functions = design.functions
    functions.guard(design.columns)
    functions.sql("table", [], "regclass", design.relation.regclass)
    query = JsonQuery(functions, design.attributes)
    write_weights(functions, design.attributes, query.names, normalise=True)
    EncoderSql(design, query).write(db)
    SideTable(design).create(db)
    if design.measured or design.relation.kind == "p":
        write_measure(design, query)
    write_filter(design)
    if design.labels:
        write_matched(design)
    triggers.write_function(design)


def write_named(design: Design) -> None:
    """The functions that hold the names of columns."""
    triggers.write_function(design)
    SearchSql(design).write()
    write_overloads(design)


def stored(db: Backend, relation: Relation) -> Design:
    """The table's index. The caller has checked the user's rights."""
    part, key = catalog.require(db, relation, IndexSettings), primary_key(db, relation)
    assert key
    functions = catalog.functions(db, relation, part.prefix)
    return Design(functions, key, part.attributes(relation), part.settings, storage.loads(part.payload, Coder))


def drop(db: Backend, relation: Relation) -> None:
    catalog.lock(db, relation)
    prefixes = [part.prefix for part in catalog.entries(db, relation.oid) if part.kind == IndexSettings.kind]
    if not prefixes:
        raise IndexSettings.absent(relation)
    # Dropping the triggers takes this lock. Taking it first keeps to the order in which searches lock.
    db.rows(f"LOCK TABLE {relation.sql}")
    catalog.remove(db, prefixes[0], lambda: drop_public(db, relation, catalog.public_schema(db), PUBLIC), wait=True)
