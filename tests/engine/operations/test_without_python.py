"""The way out, and the upkeep of partitions, work while the server cannot import the package."""

import psycopg
import pytest

from tests.engine.small import (
    COLUMNS,
    EMBEDDINGS,
    FIT,
    INDEX,
    NEIGHBOURS,
    TABLE,
    TRAIN,
    acting,
    coded,
    create,
    generated,
    refusal,
    rows,
)
from tests.queries import column

PARTITIONED = f'PARTITION BY RANGE (id); CREATE TABLE "Shop".a PARTITION OF {TABLE} FOR VALUES FROM (0) TO (100)'
OTHER = f"CALL solid_train_aann('{TABLE}', 'other', columns => '{{size,tenant}}', method => 'paper')"


@pytest.mark.core
def test_partitions_and_every_drop(db):
    create(db, FIT, TRAIN, OTHER, INDEX, layout=PARTITIONED)
    db.execute("DO LANGUAGE plpython3u $$import sys; sys.modules['solid_pg'] = None$$")
    with acting(db, "Owner"):
        assert "solid_pg" in refusal(db, FIT, psycopg.errors.ExternalRoutineException)
        db.execute(
            f"""CREATE TABLE "Shop".b PARTITION OF {TABLE} FOR VALUES FROM (100) TO (200);
                CREATE TABLE "Shop".c ({COLUMNS}); INSERT INTO "Shop".c {rows(200, 201)};
                ALTER TABLE {TABLE} ATTACH PARTITION "Shop".c DEFAULT; INSERT INTO {TABLE} {rows(100, 100)}"""
        )
        assert coded(db)[-4:] == [60, 100, 200, 201]
        db.execute('DROP TABLE "Shop".b')
        assert coded(db)[-3:] == [60, 200, 201]
        assert column(db, NEIGHBOURS)[0] == 2
        one_by_one = f"""CALL solid_drop_index('{TABLE}'); CALL solid_drop_aann('{TABLE}', 'other');
                         CALL solid_drop_aann('{TABLE}'); CALL solid_drop('{TABLE}')"""
        for sql in (one_by_one, f"CALL solid_drop('{TABLE}')", f"DROP TABLE {TABLE} CASCADE"):
            with db.transaction(force_rollback=True):
                db.execute(sql)
                assert generated(db) == column(db, "SELECT prefix FROM solid._usable") == []


def test_a_dropped_network_frees_its_columns_and_leaves_the_others(db):
    create(db, FIT, TRAIN, OTHER)
    before = column(db, EMBEDDINGS)
    db.execute(f"CALL solid_drop_aann('{TABLE}', 'other'); ALTER TABLE {TABLE} DROP tenant")
    assert column(db, EMBEDDINGS) == before
    for sql in (EMBEDDINGS.replace("(t)", "(t, 'other')"), f"CALL solid_drop_aann('{TABLE}', 'other')"):
        assert 'no network named "other"' in refusal(db, sql, psycopg.errors.ObjectNotInPrerequisiteState)
