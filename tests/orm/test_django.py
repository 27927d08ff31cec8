from datetime import date
from decimal import Decimal
from pathlib import Path

import django
import psycopg
import pytest
from django.apps import AppConfig
from django.conf import settings
from django.db import connection, migrations, models, transaction
from django.db.migrations.state import ModelState, ProjectState
from django.db.migrations.writer import MigrationWriter
from django.db.models import Count, F, OuterRef, Q, Subquery
from pgvector.django import L2Distance, VectorField

from solid_pg.errors import SolidError
from solid_pg.orm.django import Distance, Embedding, Estimate, Imputed, nearest, within
from solid_pg.orm.django.operations import CreateExtension, CreateIndex, Fit, Train, Undo
from tests.store import BY_READING, pages


class ShopConfig(AppConfig):
    """Reverse relations need an installed app."""

    name, label, path = __name__, "shop", str(Path(__file__).parent)


settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "unset"}},
    INSTALLED_APPS=[f"{__name__}.ShopConfig"],
)
django.setup()


class Brand(models.Model):
    name = models.TextField()

    class Meta:
        app_label, db_table = "shop", "brands"


class Item(models.Model):
    photo = VectorField(dimensions=3, null=True)
    cost = models.DecimalField(db_column="price", max_digits=7, decimal_places=2, null=True)
    kind = models.CharField(max_length=5)
    added = models.DateField()
    extra = models.JSONField()
    brand = models.ForeignKey(Brand, models.CASCADE)

    class Meta:
        app_label, db_table = "shop", "items"
        ordering = ("added",)


class Review(models.Model):
    item = models.ForeignKey(Item, models.CASCADE)
    stars = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", "reviews"


class Part(models.Model):
    pk = models.CompositePrimaryKey("lot", "number")
    lot = models.TextField()
    number = models.IntegerField()

    class Meta:
        app_label, db_table = "shop", '"Far Away"."parts"'


class Gauge(models.Model):
    reading = models.FloatField(null=True)

    class Meta:
        app_label, db_table = "shop", '"lab"."gauges"'


@pytest.fixture
def use():
    """Points Django at the database of a psycopg connection."""

    def point(other, **options):
        info = other.info
        connection.settings_dict.update(
            NAME=info.dbname, HOST=info.host, PORT=info.port, USER=info.user, OPTIONS=options
        )

    yield point
    connection.close()


@pytest.fixture
def shop(indexed, use):
    use(indexed.connection)
    return indexed


def ranked(query, rows=Item.objects, **options):
    return rows.annotate(apart=Distance(query, **options)).order_by("apart", "id").values_list("id", "apart")[:5]


def pairs(neighbours):
    return [(item.pk, apart) for item, apart in neighbours]


def test_distance_to_any_query(shop):
    values = """'{"photo": [1, 0, 1], "price": 21}'::jsonb"""
    assert list(ranked(7)) == list(ranked(Item.objects.get(pk=7))) == shop.scan("q")
    assert list(ranked({"photo": [1, 0, 1], "cost": 21})) == shop.scan(values)
    assert list(ranked(Item(photo=[1, 0, 1], cost=21, extra={"odd": object()}))) == shop.scan(values)
    assert list(ranked(Item(cost=21))) == shop.scan("""'{"photo": null, "price": 21}'::jsonb""")
    assert list(ranked(7, weights={"cost": 3})) == shop.scan("q", weights=""", '{"price": 3}'""")


def test_distance_through_joins_aggregates_and_subqueries(shop):
    expected = shop.scan("q")
    assert list(ranked(7, Review.objects, of="item")) == expected
    assert list(ranked(7, Item.objects.annotate(Count("review")))) == expected
    assert list(ranked(7, Item.objects.filter(brand__name="plain"))) == shop.scan("q", "t.brand_id = 0")
    best = Item.objects.filter(brand=OuterRef("pk")).order_by(Distance(7)).values("pk")[:1]
    assert Brand.objects.annotate(best=Subquery(best)).get(pk=1).best == 7
    assert Item.objects.alias(apart=Distance(7)).filter(apart__lt=expected[-1][1].expected + 1e-6).count() == 5


@pytest.mark.parametrize("query", [7, {"cost": 21}])
def test_distance_is_inlined(shop, query):
    plan = ranked(query).explain(verbose=True)
    assert "double precision" in plan
    assert "solid_dist(" not in plan


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (Q(), "true"),
        (Q(cost__lt=Decimal("19.999"), kind="hat"), "price < 19.999 AND kind = 'hat'"),
        (~Q(pk__in=[7, 8]) & Q(kind__istartswith="S"), "id NOT IN (7, 8) AND kind = 'shoe'"),
        (Q(id=F("id") % 50), "id < 50"),
        (Q(added__range=(date(2020, 2, 1), date(2020, 3, 1))), "id BETWEEN 31 AND 60"),
        (Q(extra__size__eu=1), "id % 5 = 1"),
        (Q(brand__name="O'Neil $1 %s"), "brand_id = 1"),
        (Q(review__stars=5), "id % 5 = 4"),
    ],
)
def test_nearest_with_a_filter(shop, condition, expected):
    assert pairs(nearest(Item.objects.filter(condition), 7, 5, exact=True)) == shop.knn(expected)


def test_nearest_filtered_by_annotations(shop):
    close = Item.objects.alias(gap=L2Distance("photo", [1, 1, 1])).filter(gap__lt=1.5)
    assert pairs(nearest(close, 7, 5, exact=True)) == shop.knn("photo <-> '[1,1,1]' < 1.5")
    far = Item.objects.alias(apart=Distance(7)).filter(apart__gt=0.5)
    assert pairs(nearest(far, 7, 5, exact=True)) == shop.knn(
        "solid_dist(items.*, (SELECT q FROM items q WHERE id = 7)) > 0.5"
    )
    counted = Item.objects.annotate(good=Count("review", Q(review__stars=5))).filter(good=1)
    assert pairs(nearest(counted, 7, 5, exact=True)) == shop.knn("id % 5 = 4")


def test_nearest_by_values_keeps_related_rows(shop):
    found = nearest(Item.objects.select_related("brand"), {"cost": 21}, 5, weights={"cost": 2}, candidates=120)
    assert pairs(found) == shop.knn(
        query="""NULL::items, '{"price": 21}'::jsonb""", options=""", weights => '{"price": 2}'"""
    )
    assert Item.brand.is_cached(found[0].instance)
    assert nearest(Item.objects.none(), 7) == []


def test_server_side_binding(indexed, use):
    use(indexed.connection, server_side_binding=True)
    assert list(ranked(7)) == indexed.scan("q")
    assert pairs(nearest(Item.objects.filter(kind="hat"), 7, 5, exact=True)) == indexed.knn("kind = 'hat'")


def test_within(shop):
    five = shop.knn()
    assert pairs(within(Item.objects, 7, five[-1][1].expected + 1e-6, exact=True)) == five


def test_without_the_extension_off_the_search_path_under_any_settings(gauges, use):
    with psycopg.connect(gauges) as other:
        use(other, options=other.info.options)
    found = pages(lambda k, after: nearest(Gauge.objects, 1, k, after=after))
    assert [gauge.pk for gauge, _ in found] == BY_READING
    assert [gauge.pk for gauge, _ in within(Gauge.objects, 1, 99, after=(21, 0))] == BY_READING[2:]
    assert [gauge.pk for gauge, _ in nearest(Gauge.objects.filter(reading=1e15 + 0.25), 1)] == [20, 40, 60]
    with transaction.atomic(), connection.cursor() as cursor:
        assert ranked(20, Gauge.objects.filter(pk=20)).get() == (20, 0)
        assert cursor.execute("SHOW extra_float_digits").fetchone() == ("0",)


def test_composite_key_in_another_schema(shop):
    assert pairs(nearest(Part.objects.filter(number__lt=9), ("shoe", 7), 1)) == [(("shoe", 7), 0)]
    assert Part.objects.order_by(Distance(("shoe", 7))).first().pk == ("shoe", 7)


def test_embed_and_impute(shop):
    embedding, price = shop.connection.execute(
        "SELECT solid_embed(t)::real[], (solid_impute(t)).price FROM items t WHERE id = 9"
    ).fetchone()
    item = Item.objects.annotate(place=Embedding(), guess=Imputed("cost")).get(pk=9)
    assert (item.cost, list(item.place), item.guess) == (None, pytest.approx(embedding), price)
    parts = Imputed("cost", everywhere=True), Estimate("cost", "low"), Estimate("cost", "high")
    complete, (guess, low, high) = Item.objects.filter(pk__in=[7, 9]).values_list(*parts)
    assert complete[1:] == (None, None)
    assert low < guess == price < high


@pytest.mark.parametrize(
    ("use_badly", "message"),
    [
        (lambda: list(ranked(999)), "no row with the key"),
        (lambda: nearest(Item.objects, 999), "no row with the key"),
        (lambda: nearest(Item.objects, Brand()), "not a row of items"),
        (lambda: nearest(Item.objects.all()[:9], 7), "sliced"),
        (lambda: nearest(Item.objects.values("kind"), 7), "not values"),
        (lambda: ranked(7, of="kind"), "not a relation"),
    ],
)
def test_bad_input(shop, use_badly, message):
    with pytest.raises(SolidError, match=message):
        use_badly()


def migration(*operations):
    """A migration as Django would write it to a file and read it back."""
    made = migrations.Migration("change", "shop")
    made.operations = list(operations)
    written = {}
    exec(MigrationWriter(made).as_string(), written)
    return written["Migration"]("change", "shop")


def test_migrations_fit_retype_and_reverse(bare_shop, use):
    use(bare_shop.connection)
    state = ProjectState()
    for model in (Brand, Item):
        state.add_model(ModelState.from_model(model))
    fit = Fit("item", columns=["photo", "cost"], weights={"cost": 2}, missing={"cost": [Decimal(0)]})
    train, index = Train("item", "100%", dims=1, columns=["photo", "cost"]), CreateIndex("item", alone=["photo"])
    first = migration(CreateExtension(), fit, train, index)
    retype = migrations.AlterField("item", "cost", models.FloatField(db_column="price", null=True))
    second = migration(Undo(index), Undo(train), Undo(fit), retype, fit)
    views = ("models", "networks", "indexes")

    with connection.schema_editor() as editor:
        first.apply(state.clone(), editor)
    assert [bare_shop.count(view) for view in views] == [1, 1, 1]
    assert bare_shop.connection.execute("SELECT alone FROM solid.indexes").fetchone() == (["photo"],)
    with connection.schema_editor() as editor:
        second.apply(state.clone(), editor)
    assert [bare_shop.count(view) for view in views] == [1, 0, 0]
    assert ranked(7).first() == (7, 0)
    with connection.schema_editor() as editor:
        second.unapply(state.clone(), editor)
        first.unapply(state.clone(), editor)
    assert bare_shop.connection.execute("SELECT to_regclass('solid.models')").fetchone() == (None,)
