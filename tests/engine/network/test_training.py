import numpy as np
import pytest
from psycopg import errors

from tests.engine.shop import ATTRIBUTES, FEW, make_items, report_every_step, vectors
from tests.queries import column, notices, one

MAP = "SELECT solid_embed(t) FROM items t ORDER BY id"


@pytest.mark.core
def test_training_shows_in_the_catalog_and_leaves_the_table_alone(db):
    make_items(db, 100)
    state = "SELECT string_agg(xmin || t::text, '' ORDER BY id) FROM items t"
    before = one(db, state)
    db.execute("CALL solid_train_aann('items')")

    [network] = db.execute("SELECT name, method, dims, attributes, rows_used, shape, loss FROM solid.networks")
    assert network[:5] == ("default", "default", 2, ATTRIBUTES.split(", "), 100)
    assert network[5].startswith("16-")
    assert 0 < network[6] < 0.3
    shares = dict(db.execute("SELECT attribute, error / mean_error FROM solid.network_errors").fetchall())
    assert list(shares) == ATTRIBUTES.split(", ")
    assert max(shares.values()) < 0.7
    assert one(db, "SELECT pg_typeof(solid_embed(t))::text FROM items t") == "vector"
    assert one(db, state) == before
    assert one(db, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'items'::regclass") == 0


def test_named_networks_of_every_kind_live_side_by_side(db):
    make_items(db, 120)
    kinds = {
        "line": f"dims => 1, {FEW}",
        "deep": f"dims => 3, hidden => 8, {FEW}",
        "paper": "method => 'paper', columns => '{photo,price}'",
        "paper's deep": "method => 'paper', hidden => 6, columns => '{photo,price}', sample_rows => 100",
    }
    for name, options in kinds.items():
        db.execute(f"CALL solid_train_aann('items', %s, {options})", [name])
    shapes = dict(db.execute("SELECT name, shape FROM solid.networks").fetchall())
    assert (shapes["paper"], shapes["paper's deep"]) == ("5-2-5", "5-6-2-6-5")
    assert shapes["deep"].count("-") == 4
    assert one(db, "SELECT rows_used FROM solid.networks WHERE hidden = 6") == 100
    for name, dims in zip(kinds, (1, 3, 2, 2), strict=True):
        assert column(db, "SELECT DISTINCT vector_dims(solid_embed(t, %s)) FROM items t", name) == [dims]
        assert one(db, "SELECT count(i.price) FROM items t, solid_impute(t, %s) i", name) == 120

    db.execute("CALL solid_drop_aann('items', 'deep')")
    assert one(db, "SELECT count(solid_embed(t, 'line')) FROM items t") == 120
    for call in ("solid_embed(t, 'deep')", "solid_embed(t)", "solid_impute(t, NULL)"):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="items has no network"):
            db.execute(f"SELECT {call} FROM items t")
    db.execute("CALL solid_drop('items')")
    assert one(db, "SELECT count(*) FROM solid.networks") == 0
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="items has no network"):
        db.execute(MAP)


def test_axes_are_ordered_by_variance_and_keep_their_signs(db):
    make_items(db, 100)
    db.execute(f"CALL solid_train_aann('items', dims => 3, {FEW})")
    first = vectors(db, MAP)
    assert (np.diff(first.var(axis=0)) < 0).all()
    db.execute(f"CALL solid_train_aann('items', dims => 3, {FEW}, sample_rows => 80, seed => 9)")
    second = vectors(db, MAP)
    assert not np.array_equal(first, second)
    assert min(np.corrcoef(first[:, axis], second[:, axis])[0, 1] for axis in (0, 1)) > 0.9


def test_a_complete_table_is_mapped_as_by_pca(db):
    make_items(db, 150, missing=0)
    db.execute("CALL solid_train_aann('items', columns => '{photo}')")
    photos = vectors(db, "SELECT photo FROM items ORDER BY id")
    components = np.linalg.svd(photos - photos.mean(axis=0), full_matrices=False)[0]
    found = vectors(db, MAP)
    assert min(abs(np.corrcoef(found[:, axis], components[:, axis])[0, 1]) for axis in (0, 1)) > 0.999


def test_the_fitted_attributes_are_used_and_a_custom_one_is_named(db):
    make_items(db, 100)
    db.execute("CREATE FUNCTION gap(a text, b text) RETURNS integer IMMUTABLE RETURN ascii(a) - ascii(b)")
    db.execute("""CALL solid_fit('items', '{price,kind,photo}', metrics => '{"kind": "gap"}')""")
    heard = notices(db)
    db.execute("CALL solid_train_aann('items')")
    assert one(db, "SELECT attributes FROM solid.networks") == ["price", "photo"]
    assert "items: leaving out kind (a custom metric has no coordinates)" in heard
    assert one(db, "SELECT count(*) FROM items t, solid_impute(t) i WHERE i.kind IS DISTINCT FROM t.kind") == 0
    with pytest.raises(errors.DataException, match="no attribute with coordinates"):
        db.execute("CALL solid_train_aann('items', columns => '{kind}')")


def test_training_reports_progress_and_a_failed_one_leaves_the_old_network(db):
    make_items(db, 40)
    heard = notices(db)
    report_every_step(db)
    db.execute(f"CALL solid_train_aann('items', {FEW})")
    assert heard.count("items: measuring photo") == heard.count("items: testing the estimates") == 1
    before = vectors(db, MAP)
    for options, message in {
        "dims => 0": "dims is 0",
        "hidden => 5000": "hidden is 5000",
        "method => 'pca'": 'unknown method "pca"',
        "columns => '{colour}'": 'column "colour" of items does not exist',
        "name => ''": "name is empty",
    }.items():
        with pytest.raises(errors.DatabaseError, match=message):
            db.execute(f"CALL solid_train_aann('items', {options})")
    db.execute("SET statement_timeout = 30")
    with pytest.raises(errors.QueryCanceled):
        db.execute("CALL solid_train_aann('items', hidden => 1024)")
    db.execute("RESET statement_timeout")
    with db.transaction(force_rollback=True):
        db.execute("CALL solid_train_aann('items', dims => 1, columns => '{price}')")
        assert vectors(db, MAP).shape == (40, 1)
    np.testing.assert_array_equal(vectors(db, MAP), before)


def test_embed_table_equals_solid_embed_over_several_batches(db):
    make_items(db, 4_100)
    db.execute("CALL solid_train_aann('items', sample_rows => 60)")
    db.execute("""CALL solid_embed_table('items', 'pg_temp."The Map"')""")
    rows, worst, miscounted = db.execute(
        f"""SELECT count(*), max(embedding <-> solid_embed(t)), max(abs(missing - num_nulls({ATTRIBUTES}) / 6.0))
            FROM items t JOIN "The Map" USING (id)"""
    ).fetchone()
    assert rows == 4_100
    assert worst < 1e-3
    assert miscounted < 1e-4

    db.execute("ALTER TABLE items RENAME kind TO embedding; DELETE FROM items WHERE id > 3")
    db.execute("CALL solid_embed_table('items', 'named', columns => '{embedding}')")
    assert [c.name for c in db.execute("TABLE named").description] == ["embedding", "embedding_", "missing"]
    with pytest.raises(errors.DuplicateTable):
        db.execute("CALL solid_embed_table('items', 'items')")
    db.execute("TRUNCATE items; CALL solid_embed_table('items', 'empty')")
    assert one(db, "SELECT count(*) FROM empty") == 0


def test_a_view_of_two_rows_can_be_mapped(db):
    db.execute("CREATE VIEW pair AS SELECT * FROM (VALUES (1.5, 'a'), (2.5, 'b')) v(r, packed)")
    db.execute("CALL solid_train_aann('pair', dims => 5); CALL solid_embed_table('pair', 'placed')")
    first, second = vectors(db, "SELECT embedding FROM placed ORDER BY r")
    assert abs(first[0]) > 0.1
    np.testing.assert_allclose(first, -second, atol=1e-3)
