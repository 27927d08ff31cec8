"""Files as people save them give the table of a clean one, or an error that names the cause."""

import gzip

import pytest

from solid_pg.errors import SolidError

CLEAN = 'name,body_mass,größe\n"Ash, Jr",1.5,7\nBéa,,8\n'
TYPES = {"id": "bigint", "name": "text", "body_mass": "double precision", "größe": "bigint"}
ROWS = [(1, "Ash, Jr", 1.5, 7), (2, "Béa", None, 8)]

SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bom and quote": "\ufeff" + CLEAN.replace("name", '"name"'),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": "name\tbody_mass\tgröße\nAsh, Jr\t1.5\t7\nBéa\t\t8\n",
    "decimal comma": "name;body_mass;größe\nAsh, Jr;1,5;7\nBéa;NA;8\n",
    "declared separator": "sep=;\nname;body_mass;größe\nAsh, Jr;1,5;7\nBéa;;8\n",
    "empty rows": "\n" + CLEAN.replace("\nB", "\n\n  \n,,\nB") + ",,\n,\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty column in the header only": CLEAN.replace("größe", "größe,"),
    "empty column in the rows only": CLEAN.replace("7", "7,").replace("8", "8,"),
    "title": "Field survey, 2024\n\n" + CLEAN,
    "padded title": "Field survey,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,2\n\n" + CLEAN,
    "spaces": 'name , body_mass, größe\n "Ash, Jr", 1.5 , 7\n Béa, , 8\n',
    "names as words": CLEAN.replace("name,body_mass,größe", "NAME, Body (Mass) ,Größe"),
    "decomposed accents": CLEAN.replace("é", "e\u0301").replace("ö", "o\u0308"),
}

REFUSED = {
    "": "has no rows",
    "a,b\n": "has no data rows",
    "1,2\n3,4\n": "row 1 looks like data",
    "x,?,2\ny,3,4\n": "row 1 looks like data",
    "a,b\n1,2\n\n3\n5,6\n": "row 4 has 1 fields, not 2",
    "a,b\nx,[1,2,3]\ny,[3,4,5]\n": "row 2 has a vector that the separator cuts apart",
    "a,b\nx,1,2\ny,3,4\n": "the header has only 2 fields",
    "a\n1,5\n2,5\n": "row 1 names too few columns",
    'a,b\n1,"x\n2,y\n3,z\n': "row 2 has a quote that is not closed",
    'a,b\n1,"x\n2,"y"\n3,z\n': "row 2 has a quote that is not closed",
    "a,b\nx,1\ny,2\nTotal,3\n": "row 4 starts with 'Total'",
    b"a,b\n\xe9,1\n": "is not utf-8 text",
    b"a,b\n" + b"x,1\n" * 5000 + b"\xe9,1\n": "is not utf-8 text",
}


def test_every_spelling_gives_the_same_table(loaded):
    for name, content in SAME.items():
        result = loaded(content)
        assert (result.types, result.rows) == (TYPES, ROWS), name


def test_faults_are_named(loaded):
    for content, message in REFUSED.items():
        with pytest.raises(SolidError, match=message):
            loaded(content)


def test_skipped_rows_are_reported(loaded):
    assert "took row 3 as the header" in loaded(SAME["title"]).notes
    assert loaded(SAME["empty rows"]).notes == "empty rows skipped within the data: 3"
    assert loaded(CLEAN).notes == ""


def test_options_settle_the_layout(loaded):
    assert loaded("1,2\n3,4\n", header=False).types == {"id": "bigint", "column_1": "bigint", "column_2": "bigint"}
    assert list(loaded("land,2019\nx,4\n", header=True).types) == ["id", "land", "2019"]
    assert loaded("p,q,r\n" + CLEAN, skip=1).rows == ROWS
    assert loaded("a b\n1 2\n", delimiter=" ").rows == [(1, 1, 2)]
    assert loaded(CLEAN + "Total,1.5,15\n", totals="drop").rows == ROWS
    assert loaded(CLEAN + "Total,1.5,15\n", totals="keep").last == [7, 8, 15]
    for encoding in ("cp1252", "utf-16"):
        assert loaded(CLEAN.encode(encoding), encoding=encoding).rows == ROWS


def test_compressed_file(loaded, tmp_path):
    path = tmp_path / "items.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert loaded(path).rows == ROWS


def test_cells_may_hold_line_breaks_and_quotes(loaded):
    assert loaded('a,"two\nlines"\n1,"x\ny"\n2,"say ""hi"""\n3,5" nail\n').last == ["x\ny", 'say "hi"', '5" nail']


def test_names_are_distinct_and_legal(loaded, bare_db):
    long = "é" * 40
    result = loaded(f",A,a,xmin,it's 100%s,{long},{long}\n1,2,3,4,5,6,7\n")
    assert list(result.types) == ["id", "column_1", "a", "a_2", "xmin_2", "it_s_100_s", "é" * 31, "é" * 30 + "_2"]
    assert bare_db.execute("SELECT col_description('items'::regclass, 6)").fetchone() == ("it's 100%s",)


def test_a_header_with_gaps_is_still_the_header(loaded):
    assert list(loaded("a,,c\nx,y,z\np,q,r\n").types) == ["id", "a", "column_2", "c"]
    assert list(loaded("a,,,\nx,y,z,w\n", skip=0).types) == ["id", "a", "column_2", "column_3", "column_4"]


def test_row_numbers_count_titles_and_blank_rows(loaded, small_batches):
    content = "Title\n\na,b\n" + "x,1\n \n\n" * 100 + "x,oops\n"
    with pytest.raises(SolidError, match="row 304, column \"b\": 'oops'"):
        loaded(content)
