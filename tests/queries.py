"""Short ways to ask a connection."""


def one(db, sql, *params):
    return db.execute(sql, params or None).fetchone()[0]


def column(db, sql, *params):
    return [row[0] for row in db.execute(sql, params or None)]


def notices(db):
    heard = []
    db.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    return heard
