"""Runs the examples of docs/python.md, in order."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

PRELUDE = """
import django, sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations
from django.conf import settings
from django.db import connection as django_connection
from django.db.migrations import Migration
from django.db.migrations.state import ModelState, ProjectState

engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=arguments)
names = {"NAME": arguments.pop("dbname"), "OPTIONS": arguments}
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **names}})
django.setup()


def run_alembic(*steps):
    with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
        for step in steps:
            step()


def run_django(operations):
    migration, state = Migration("example", "store"), ProjectState()
    migration.operations = operations
    state.add_model(ModelState.from_model(Product))
    with django_connection.schema_editor() as editor:
        migration.apply(state, editor)
"""


PAGE = (ROOT / "docs" / "python.md").read_text()
TABLE, ROWS = re.search(r"```sql\n(.*?;)(.*?)```", PAGE, re.DOTALL).groups()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def run(examples, dsn, arguments):
    script = [f"dsn, arguments = {dsn!r}, {arguments!r}", PRELUDE]
    for example in examples:
        script.append(example)
        if "def downgrade" in example:
            script.append("run_alembic(downgrade, upgrade)")
        elif "def upgrade" in example:
            script.append("run_alembic(upgrade)")
        elif "operations = [" in example:
            script.append("run_django(operations)")
    # In a process of its own, since Django can be configured only once.
    result = subprocess.run([sys.executable, "-"], input="\n".join(script), text=True, capture_output=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr


def test_queries(db, dsn, parameters):
    db.execute(TABLE + ROWS)
    run([example for example in EXAMPLES if not is_migration(example)], dsn, parameters(db))


def is_migration(example):
    return "def upgrade" in example or "operations = [" in example


def test_migrations_on_an_empty_table(db, dsn, parameters):
    db.execute(TABLE)
    model = next(example for example in EXAMPLES if "class Product" in example).partition("\n\n\nhat =")[0]
    run([model, *filter(is_migration, EXAMPLES)], dsn, parameters(db))
    db.execute(ROWS)
    assert db.execute("SELECT pg_typeof(price)::text FROM items LIMIT 1").fetchone() == ("numeric",)
    assert db.execute("SELECT n.id FROM items q, solid_knn(q, 1) n WHERE q.id = 7").fetchall() == [(7,)]
