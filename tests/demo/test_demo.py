import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import psycopg

from solid_pg.cli import main
from solid_pg.demo import tables
from solid_pg.embedded import default


def test_the_demo_runs_from_a_wheel_outside_the_checkout(home, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", tmp_path]
    subprocess.run([*build, Path(__file__).parents[2]], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    done = subprocess.run(
        [sys.executable, "-m", "solid_pg", "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    recall = {name.lower(): float(value) for name, value in re.findall(r"^ +(\w+) +(0\.\d+)$", done.stdout, re.M)}
    assert recall["solid_knn"] > recall["solid_dist"] > recall["coalesce"]
    assert (tmp_path / "solid_pg_map.png").read_bytes().startswith(b"\x89PNG")
    with psycopg.connect(default.server().url(default.DATABASE), autocommit=True) as connection:
        nearest = "SELECT t.species FROM penguins t, penguins q WHERE q.id = 48 ORDER BY solid_dist(t, q) LIMIT 6"
        assert connection.execute(nearest).fetchall() == [("Adelie",)] * 6
        assert connection.execute("SELECT count(*) FROM digits q, solid_knn(q, 5) WHERE q.id = 1").fetchone() == (5,)

        # A second run replaces the fitted and indexed tables.
        tables.check_names_are_free(connection)
        tables.load_penguins(connection)
        tables.load_digits(connection)
        assert connection.execute("SELECT count(*), count(sex), count(mass) FROM penguins").fetchone() == (
            344,
            333,
            342,
        )
        assert connection.execute("SELECT count(top_left) FROM digits").fetchone() == (1797,)


def test_the_demo_leaves_a_table_of_the_same_name_alone(db, dsn, tmp_path, capsys):
    db.execute("CREATE TABLE digits AS SELECT 1 AS mine")
    assert main(["demo", "--dsn", dsn, "-o", str(tmp_path / "map.png")]) == 1
    assert "a table digits that the demo did not make" in capsys.readouterr().err
    assert db.execute("TABLE digits").fetchall() == [(1,)]
