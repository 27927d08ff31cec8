import pytest

from solid_pg.engine.memory import total_bytes


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 5000}),
        ("0::/system/db", {"system/db/memory.max": "max", "system/memory.max": 5000, "other/memory.max": 1}),
        ("5:cpu:/pod\n4:memory:/pod\n0::/", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_a_control_groups_limit_counts(tmp_path, membership, limits):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert total_bytes(tmp_path) == 5000 < total_bytes(tmp_path / "elsewhere")
