"""The manual's SQL runs as written, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from pglast import split

from solid_pg.demo.tables import load_penguins

ROOT = Path(__file__).parent.parent


def blocks(page):
    return re.findall(r"```sql\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(db, code):
    for statement in split("".join(code)):
        cursor = db.execute(statement)
        assert cursor.description is None or cursor.fetchall(), statement


def test_readme(db):
    load_penguins(db)
    run(db, blocks("README.md"))


def test_guide(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    run(db, blocks("docs/guide.md"))
    assert set(re.findall(r"-- NOTICE:  (.*)", "".join(blocks("docs/guide.md")))) <= set(notices)


def test_reference_and_operations(db):
    db.execute("DROP EXTENSION solid_pg")
    create, *examples = blocks("docs/sql.md")
    migrations = [block for block in blocks("docs/operations.md") if "cron." not in block]
    run(db, [create, blocks("docs/guide.md")[0], *examples, *migrations])


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
