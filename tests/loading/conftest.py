from types import SimpleNamespace

import pytest

from solid_pg.loading.source import Options
from solid_pg.loading.table import load


@pytest.fixture
def loaded(bare_db, tmp_path):
    """Loads text, bytes or a path into `items`, and returns its types, its rows and the notes."""

    def run(content, *, key=(), replace=True, **options):
        path, notes = content, []
        if isinstance(content, str | bytes):
            path = tmp_path / "items.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = load(bare_db, path, "items", Options(**options), key=key, replace=replace, notice=notes.append)
        types = bare_db.execute(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = 'items'::regclass AND attnum > 0 ORDER BY attnum"
        )
        rows = bare_db.execute("SELECT * FROM items ORDER BY ctid", prepare=False).fetchall()
        assert result.rows == len(rows)
        last = [row[-1] for row in rows]
        return SimpleNamespace(types=dict(types), rows=rows, last=last, notes="\n".join(notes), key=result.key)

    return run


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("solid_pg.loading.delimited.MAX_ROW_BYTES", 256)
