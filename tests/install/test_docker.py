"""No engine is needed: these hold the properties that make the files safe to run."""

import re
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
SERVICE = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]["postgres"]


def test_compose_requires_a_password_and_listens_on_loopback_only():
    assert SERVICE["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert [port.split(":")[0] for port in SERVICE["ports"]] == ["127.0.0.1"]
    assert "pg_isready" in SERVICE["healthcheck"]["test"]


def test_what_the_dockerfile_copies_is_in_its_context():
    context = ROOT / "docker" / SERVICE["build"]["context"]
    dockerfile = context / SERVICE["build"]["dockerfile"]
    admitted = dockerfile.with_suffix(".dockerignore").read_text().split()
    for source in [*re.findall(r"^COPY (\S+)", dockerfile.read_text(), re.M), "pyproject.toml", "solid_pg", "sql"]:
        assert (context / source).exists()
        assert f"!{source}" in admitted


def test_the_install_command_needs_only_psycopg():
    """The image's build installs no other dependency."""
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['numpy', 'pgvector', 'pyarrow', 'rattler', 'matplotlib']));"
        "from solid_pg.cli import main; main(['install', '--pg-config', 'absent'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr.startswith("solid-pg: absent was not found")
