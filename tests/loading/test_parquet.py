import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from solid_pg.errors import SolidError


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        pq.write_table(pa.table(columns), tmp_path / "items.parquet", row_group_size=2)
        return tmp_path / "items.parquet"

    return write


def test_declared_types_are_kept(loaded, parquet):
    moment = datetime(1999, 12, 31, 23, 59, 59, 5, tzinfo=UTC)
    cases = [
        (pa.int8(), -3, "bigint"),
        (pa.uint64(), 2**64 - 1, "numeric"),
        (pa.float32(), 1.5, "real"),
        (pa.float64(), 0.1, "double precision"),
        (pa.decimal128(22, 2), Decimal("12345678901234567890.25"), "numeric"),
        (pa.decimal256(76, 38), Decimal("-" + "9" * 38 + "." + "1" * 38), "numeric"),
        (pa.time32("ms"), time(23, 59, 59, 1000), "time without time zone"),
        (pa.bool_(), False, "boolean"),
        (pa.large_string(), " 007 ", "text"),
        (pa.string(), "", "text"),
        (pa.dictionary(pa.int32(), pa.string()), "NA", "text"),
        (pa.binary(), b"\0\xff", "bytea"),
        (pa.uuid(), uuid.UUID(int=7), "uuid"),
        (pa.date32(), date(2024, 2, 29), "date"),
        (pa.time64("us"), time(10, 30), "time without time zone"),
        (pa.timestamp("ns", "Asia/Tokyo"), moment, "timestamp with time zone"),
    ]
    result = loaded(parquet(**{f"c{at}": pa.array([None, value], kind) for at, (kind, value, _) in enumerate(cases)}))
    assert list(result.types.values())[1:] == [sql for _, _, sql in cases]
    assert result.rows == [(1, *[None] * len(cases)), (2, *[value for _, value, _ in cases])]


def test_decimals_dates_and_vectors_arrive_exactly(loaded, parquet):
    rng = random.Random(0)
    columns = {}
    for scale in (0, 1, 2, 3, 4, 5, 18, 37, 38):
        digits = [rng.randrange(-(10**size) + 1, 10**size) for size in range(39)]
        digits += [10**size for size in range(38)]
        columns[f"d{scale}"] = pa.array([Decimal(f"{n}e-{scale}") for n in digits], pa.decimal128(38, scale))
    columns["day"] = pa.array([date.fromordinal(rng.randrange(1, 3_000_000)) for _ in digits])
    columns["at"] = pa.array([datetime.min + timedelta(microseconds=rng.randrange(10**17)) for _ in digits])
    vectors = [[rng.randrange(3), 0] for _ in digits]
    result = loaded(parquet(**columns, v=vectors))
    assert [row[1:-1] for row in result.rows] == list(zip(*(one.to_pylist() for one in columns.values()), strict=True))
    assert result.last == [f"[{first},0]" for first, _ in vectors]


def test_lists_and_vector_text_become_vectors(loaded, parquet, monkeypatch):
    monkeypatch.setattr("solid_pg.loading.parquet._BATCH_VALUES", 1)
    for values in (
        pa.array([None, None, [1, 2], [3, 4]]),
        pa.array([None, None, [1, 2], [3, 4]], pa.large_list(pa.float64())),
        pa.array([[float("nan")] * 2] * 2 + [[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        pa.array([None, None, "[1,2]", "[3, 4]"]),
    ):
        result = loaded(parquet(v=values))
        assert (result.types["v"], result.last) == ("vector(2)", [None, None, "[1,2]", "[3,4]"])


def test_nan_and_markers_are_missing(loaded, parquet):
    assert loaded(parquet(v=[float("nan"), -200.0, 1.0]), nulls=("-200", "?")).last == [None, None, 1]
    amounts = pa.array([Decimal("-200.00"), Decimal("1.50")], pa.decimal128(5, 2))
    assert loaded(parquet(v=amounts), nulls=("-200", "?", "-99999")).last == [None, 1.5]


def test_faults_are_named(loaded, parquet):
    with pytest.raises(SolidError, match=r"row 3, .* has 1 dimensions"):
        loaded(parquet(v=[[1, 2], [3, 4], [5]]))
    with pytest.raises(SolidError, match='column "v" has the type struct'):
        loaded(parquet(v=[{"a": 1}]))
    path = parquet(v=[1])
    with pytest.raises(SolidError, match="is a Parquet file"):
        loaded(path, skip=1)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SolidError, match="as Parquet"):
        loaded(path)
