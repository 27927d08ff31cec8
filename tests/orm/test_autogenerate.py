import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]

REMOVED = """
import sys
import psycopg, sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

for dsn in sys.argv[1:]:
    connection = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(dsn)).connect()
    context = MigrationContext.configure(connection, opts={"include_schemas": True})
    print(*sorted(change[1].name for change in compare_metadata(context, sqlalchemy.MetaData())))
"""


def test_installing_the_package_is_enough_to_keep_our_tables(indexed, server, gauges, tmp_path):
    """In a new process, where Alembic finds the entry point of pyproject.toml and nothing else imports solid_pg."""
    plugins = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["alembic.plugins"]
    [(name, module)] = plugins.items()
    installed = tmp_path / "solid_pg-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: solid-pg\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[alembic.plugins]\n{name} = {module}\n")
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n{REMOVED}"
    databases = [server.url(indexed.connection.info.dbname), gauges]
    result = subprocess.run([sys.executable, "-c", script, *databases], text=True, capture_output=True, cwd=ROOT)
    assert result.stdout.splitlines() == ["brands items parts reviews", "gauges"], result.stderr
