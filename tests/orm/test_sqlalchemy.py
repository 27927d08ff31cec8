import asyncio
import enum
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from pgvector.sqlalchemy import VECTOR
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Session, aliased, joinedload, mapped_column, relationship

from solid_pg.errors import SolidError
from solid_pg.orm import alembic as migration
from solid_pg.orm.sqlalchemy import distance, embed, estimate, impute, nearest, within
from tests.store import BY_READING, pages

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")

PARTIAL = """'{"photo": [1, 0, 1], "Net %": 0.5}'::jsonb"""
Kind = enum.Enum("Kind", ["hat", "shoe"])


class Base(DeclarativeBase):
    pass


class Brand(Base):
    __tablename__ = "brands"
    id = mapped_column(sa.Integer, primary_key=True)
    name = mapped_column(sa.Text)


class Item(Base):
    __tablename__ = "items"
    id = mapped_column(sa.Integer, primary_key=True)
    photo = mapped_column(VECTOR(3))
    price = mapped_column(sa.Numeric(7, 2))
    net = mapped_column("Net %", sa.REAL)
    kind = mapped_column(sa.Enum(Kind, native_enum=False))
    added = mapped_column(sa.Date)
    extra = mapped_column(JSONB)
    brand_id = mapped_column(sa.ForeignKey("brands.id"))
    brand = relationship(Brand)
    reviews = relationship("Review")


class Review(Base):
    __tablename__ = "reviews"
    id = mapped_column(sa.Integer, primary_key=True)
    item_id = mapped_column(sa.ForeignKey("items.id"))
    stars = mapped_column(sa.Integer)


class Part(Base):
    __tablename__ = "parts"
    __table_args__ = ({"schema": "Far Away"},)
    lot = mapped_column(sa.Text, primary_key=True)
    number = mapped_column(sa.Integer, primary_key=True)
    __mapper_args__ = {"polymorphic_on": lot}  # noqa: RUF012


class HatPart(Part):
    __mapper_args__ = {"polymorphic_identity": "hat"}  # noqa: RUF012


class Gauge(Base):
    __tablename__ = "gauges"
    __table_args__ = ({"schema": "lab"},)
    id = mapped_column(sa.Integer, primary_key=True)
    reading = mapped_column(sa.Double)
    taken = mapped_column(sa.DateTime(timezone=True), deferred=True)


def engine_for(arguments):
    return sa.create_engine("postgresql+psycopg://", connect_args=arguments, poolclass=sa.NullPool)


@pytest.fixture
def session(indexed, parameters):
    with Session(engine_for(parameters(indexed.connection))) as session:
        yield session


def ranked(target, query, **options):
    apart = distance(target, query, **options)
    return sa.select(getattr(target, "c", target).id, apart).order_by(apart).limit(5)


def pairs(result):
    return [(item.id, apart) for item, apart in result]


@pytest.mark.parametrize("target", [Item, aliased(Item), Item.__table__, Item.__table__.alias("Odd.name")])
def test_distance_from_any_target(indexed, session, target):
    assert session.execute(ranked(target, 7)).all() == indexed.scan("q")


def test_distance_to_any_query(indexed, session):
    assert session.execute(ranked(Item, session.get(Item, 7))).all() == indexed.scan("q")
    assert session.execute(ranked(Item, {"photo": [1, 0, 1], "net": 0.5})).all() == indexed.scan(PARTIAL)
    unsaved = Item(photo=[1, 0, 1], net=0.5, kind=Kind.hat, added=sa.func.current_date(), extra={"odd": object()})
    assert session.execute(ranked(Item, unsaved)).all() == indexed.scan(f"""{PARTIAL} || '{{"price": null}}'""")
    other = aliased(Item)
    self_join = ranked(Item, other, weights={"net": 3}).join_from(Item, other, other.id == 7)
    assert session.execute(self_join).all() == indexed.scan("q", weights=""", '{"Net %": 3}'""")
    assert session.execute(ranked(Item, 8)).first() == (8, 0)
    assert session.execute(ranked(Item, 999)).all() == []


def test_distance_with_joins_and_eager_loading(indexed, session):
    apart = distance(Item, 7)
    statement = sa.select(Item, apart).join(Item.brand).where(Brand.name == "plain", apart < 5).order_by(apart).limit(5)
    result = session.execute(statement.options(joinedload(Item.reviews))).unique()
    assert pairs(result) == indexed.scan("q", "t.brand_id = 0")


def test_distance_in_order_by_alone(indexed, session):
    keys = [key for key, _ in indexed.scan("q", weights=""", '{"price": 3}'""")]
    statement = sa.select(Item).order_by(distance(Item, 7, weights={"price": 3})).limit(5)
    for each in (statement, statement.options(joinedload(Item.reviews)), statement.options(joinedload(Item.brand))):
        assert [item.id for item in session.scalars(each).unique()] == keys
    with pytest.raises(sa.exc.DataError, match="no row has the key"):
        session.execute(sa.select(Item).order_by(distance(Item, 999)))


@pytest.mark.parametrize(
    ("statement", "per_row_subquery"),
    [
        (ranked(Item, 7), False),
        (ranked(Item, {"price": 21}), False),
        (sa.select(Item).order_by(distance(Item, 7)), True),
    ],
)
def test_distance_is_inlined(session, statement, per_row_subquery):
    compiled = statement.compile(session.bind)
    plan = str(session.connection().exec_driver_sql(f"EXPLAIN VERBOSE {compiled}", compiled.params).all())
    assert "double precision" in plan
    assert "solid_dist(" not in plan
    assert ("SubPlan" in plan) == per_row_subquery


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (None, "true"),
        (sa.and_(Item.price < Decimal("19.999"), Item.id % 2 == 0), "price < 19.999 AND id % 2 = 0"),
        (sa.and_(Item.kind == Kind.hat, Item.net > 0), """kind = 'hat' AND "Net %" > 0"""),
        (Item.kind.in_([Kind.shoe]), "kind = 'shoe'"),
        (Item.id.not_in([7, 8]) & Item.id.not_in([]), "id NOT IN (7, 8)"),
        (Item.added.between(date(2020, 2, 1), date(2020, 3, 1)), "id BETWEEN 31 AND 60"),
        (Item.extra["size"]["eu"].as_integer() == 1, "id % 5 = 1"),
        (Item.extra[("size", "eu")].astext == "1", "id % 5 = 1"),
        (Item.extra.contains({"size": {"eu": 1}}), "id % 5 = 1"),
        (Item.photo.l2_distance([1, 1, 1]) < 1.5, "photo <-> '[1,1,1]' < 1.5"),
        (Item.reviews.any(Review.stars == 5), "id % 5 = 4"),
        (Item.brand.has(Brand.name == "O'Neil $1 %s"), "brand_id = 1"),
        (sa.and_(Item.brand_id == Brand.id, Brand.name.startswith("pl")), "brand_id = 0"),
        (sa.text("price > :low").bindparams(low=22), "price > 22"),
    ],
)
def test_nearest_with_a_filter(indexed, session, where, expected):
    assert pairs(session.execute(nearest(Item, 7, 5, where=where, exact=True))) == indexed.knn(expected)


def test_values_are_bound_and_cached_statements_take_new_ones(indexed, session):
    for keys, name in (([1, 4, 5], "O'Neil $1 %s"), ([3, 6, 9, 10], "plain")):
        statement = nearest(Item, 7, 5, where=Item.id.in_(keys) & Item.brand.has(Brand.name == name), exact=True)
        assert name not in str(statement.compile(session.bind))
        assert {item.id for item in session.scalars(statement)} == set(keys[:-1])
    late = nearest(Item, 7, 5, where=Item.price > sa.bindparam("low"), exact=True)
    assert pairs(session.execute(late, {"low": 22})) == indexed.knn("price > 22")


def test_nearest_on_an_alias_by_values(indexed, session):
    other = aliased(Item)
    statement = nearest(
        other, {"photo": [1, 0, 1], "net": 0.5}, 5, where=other.price > 22, weights={"net": 2}, candidates=120
    )
    expected = indexed.knn("price > 22", f"NULL::items, {PARTIAL}", """, weights => '{"Net %": 2}'""")
    assert pairs(session.execute(statement.options(joinedload(other.brand)))) == expected


def test_within(indexed, session):
    five = indexed.knn()
    assert pairs(session.execute(within(Item, 7, five[-1][1].expected + 1e-6, exact=True))) == five


@pytest.fixture
def lab(gauges):
    """No extension, a table off the search path, and hostile settings."""
    with Session(sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(gauges))) as session:
        yield session
    session.bind.dispose()


def test_pages_without_the_extension(lab):
    found = pages(lambda k, after: lab.execute(nearest(Gauge, 1, k, after=after)))
    assert [gauge.id for gauge, _ in found] == BY_READING
    table = sa.Table("gauges", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), schema="lab")
    assert [row.id for row in pages(lambda k, after: lab.execute(nearest(table, 1, k, after=after)))] == BY_READING
    assert [gauge.id for gauge in lab.scalars(within(Gauge, 1, 99, after=(21, 0)))] == BY_READING[2:]
    other = aliased(Gauge)
    assert lab.scalars(sa.select(other.id).order_by(distance(other, 1), other.id)).all() == BY_READING


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (Gauge.reading == 1e15 + 0.25, [20, 40, 60]),
        (Gauge.reading.in_([1e15 + 0.25]) & (Gauge.id > 20), [40, 60]),
        (Gauge.taken == datetime(2020, 1, 2, 4, tzinfo=UTC), [60]),
    ],
)
def test_filter_values_survive_any_settings(lab, where, expected):
    assert [gauge.id for gauge in lab.scalars(nearest(Gauge, 1, where=where))] == expected
    assert lab.scalar(sa.text("SHOW extra_float_digits")) == "0"


def test_a_filter_on_the_row_alone_needs_no_self_join(session):
    assert "AS matching" not in str(nearest(Item, 7, where=Item.reviews.any() & (Item.id > 3)).compile(session.bind))


def test_subclass_with_a_composite_key_in_another_schema(session):
    assert [part.lot for part in session.scalars(nearest(HatPart, ("shoe", 7), 5))] == ["hat"] * 5
    assert session.scalar(sa.select(Part.number).order_by(distance(Part, ("shoe", 7)))) == 7


def test_schema_translation(session):
    parts = Part.__table__.to_metadata(sa.MetaData(), schema="tenant")
    statement = nearest(parts, ("shoe", 7), 1, where=parts.c.number < 9)
    options = {"schema_translate_map": {"tenant": "Far Away"}}
    assert session.execute(statement, execution_options=options).all() == [("shoe", 7, 0)]


def test_embed_and_impute(indexed, session):
    embedding, price = indexed.connection.execute(
        "SELECT solid_embed(t)::real[], (solid_impute(t)).price FROM items t WHERE id = 9"
    ).fetchone()
    found = session.execute(sa.select(Item.price, embed(Item), impute(Item).c.price).where(Item.id == 9)).one()
    assert tuple(found) == (None, pytest.approx(embedding), price)
    gap = estimate(Item, everywhere=True).c
    key, name, low, high = session.execute(
        sa.select(Item.id, gap.attribute, gap.low, gap.high).where(Item.id.in_([7, 9]))
    ).one()
    assert (key, name) == (9, "price")
    assert low < price < high


@pytest.mark.parametrize(("driver", "database"), [("psycopg", "dbname"), ("asyncpg", "database")])
def test_async(indexed, parameters, driver, database):
    arguments = parameters(indexed.connection)
    arguments[database] = arguments.pop("dbname")
    where = Item.id.not_in([7]) & (Item.price > 18) & (Item.id % 2 == 0)

    async def search():
        engine = create_async_engine(f"postgresql+{driver}://", connect_args=arguments, poolclass=sa.NullPool)
        async with AsyncSession(engine) as session:
            found = await session.execute(nearest(Item, 7, 5, where=where, exact=True))
            return pairs(found), (await session.execute(ranked(Item, {"photo": [1, 0, 1], "net": 0.5}))).all()

    assert asyncio.run(search()) == (indexed.knn("price > 18 AND id % 2 = 0"), indexed.scan(PARTIAL))


@pytest.mark.parametrize(
    ("target", "query", "message"),
    [(Item, Brand(), "not a row of items"), (Part, 7, "not a key of parts"), ("items", 7, "not stand for a table")],
)
def test_bad_input(target, query, message):
    with pytest.raises(SolidError, match=message):
        distance(target, query)


def test_alias_of_a_subquery_is_refused(session):
    with pytest.raises(SolidError, match="rows of a sub-query"):
        session.execute(ranked(aliased(Item, sa.select(Item).subquery()), 7))


def upgrade():
    migration.create_extension()
    migration.fit("items", columns=["price", "Net %"], weights={"Net %": 2})
    migration.train("items", "a :b", dims=1, columns=["price", "Net %"])
    migration.create_index("items")
    migration.fit("parts", schema="Far Away")


def test_alembic_up_and_down(bare_shop, parameters):
    engine = engine_for(parameters(bare_shop.connection))
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        upgrade()
    assert [bare_shop.count(view) for view in ("models", "networks", "indexes")] == [2, 1, 1]
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        migration.drop("parts", schema="Far Away")
        migration.drop_index("items")
        migration.drop_network("items", "a :b")
        migration.drop("items")
        migration.drop_extension()
    assert bare_shop.connection.execute("SELECT to_regclass('solid.models')").fetchone() == (None,)


def test_alembic_offline(bare_shop):
    script = io.StringIO()
    options = {"as_sql": True, "output_buffer": script}
    context = MigrationContext.configure(dialect_name="postgresql", dialect_opts={"paramstyle": "named"}, opts=options)
    with Operations.context(context):
        upgrade()
    bare_shop.connection.execute(script.getvalue())
    assert bare_shop.connection.execute("SELECT name FROM solid.networks").fetchall() == [("a :b",)]
