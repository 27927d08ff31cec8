"""A column for each metric."""

TYPES = """CREATE EXTENSION citext; CREATE EXTENSION pg_trgm;
           CREATE TYPE "Grade" AS ENUM ('poor', 'fair', 'good', 'top');
           CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
           CREATE DOMAIN spot AS point; CREATE DOMAIN words AS text[]"""
GRADE = """(enum_range(NULL::"Grade"))[1 + i % 4]"""
# Each column's values in row i, and its entry in metrics.
COLUMNS = {
    "price": ("exp(8 * random())", "log"),
    "debt": ("round((random() - 0.3)::numeric * 1000, 2)", "log"),
    "fee": ("(i % 9 * 1.25)::money", "l2"),
    "stay": ("i * interval '7 hours'", "l2"),
    "grade": (GRADE, "ordinal"),
    "band": ("(ARRAY['low', 'MID', 'Top', ''])[1 + i % 4]::citext", ["low", "mid", "top"]),
    "bearing": ("(350 + i % 21) % 360", {"cyclic": 360}),
    "weekday": ("random() * 7", {"cyclic": 7}),
    "opens": ("time '23:00' + i * interval '2 minutes'", "cyclic"),
    "place": ("point((179.9 + random() / 5 + 180)::numeric % 360 - 180, 50 + random() / 5)::spot", "geo"),
    "colour": ("(ARRAY['red', 'Red', 'blue', ' '])[1 + i % 4] COLLATE ci", "category"),
    "zip": ("(i % 3 * 1000)::float8", "category"),
    "tags": ("ARRAY['t' || i % 5, 'T' || i % 7, NULL]::citext[]", "jaccard"),
    "grades": (f"ARRAY[{GRADE}, 'top']", "jaccard"),
    "title": ("substr(md5((i % 8)::text), 1, 9) || ' ' || i", "trigram"),
}
