"""The guide's SQL runs as written."""

import re
from pathlib import Path

GUIDE = (Path(__file__).parent.parent / "docs" / "guide.md").read_text()


def test_every_statement_runs_and_every_query_finds_rows(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    code = "".join(re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL))
    for statement in code.split(";\n")[:-1]:
        cursor = db.execute(statement)
        assert cursor.description is None or cursor.fetchall(), statement
    assert set(re.findall(r"-- NOTICE:  (.*)", code)) <= set(notices)
