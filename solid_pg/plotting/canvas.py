"""What every picture shares: its style and the way it is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from solid_pg.errors import SolidError

_FORMATS = (".png", ".svg", ".pdf")
_LONGEST_LABEL = 32  # A longer one would take a third of the picture's width.


def check_output(path: Path) -> None:
    """Refuse a path that cannot be written, before any long work."""
    if path.suffix.lower() not in _FORMATS:
        raise SolidError(f'cannot tell the format of "{path}"', f"End its name in one of {', '.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise SolidError(f'there is no directory "{path.parent}"', "Create it, or choose another --output.")


@contextmanager
def picture(path: Path) -> Iterator[Figure]:
    """A figure to draw on, written to `path` at the end."""
    # Labels are the user's data, in which a dollar sign is no formula.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "legend.frameon": False}):
        figure = Figure(figsize=(7.5, 5.2), dpi=120, layout="constrained")
        yield figure
        figure.savefig(path)


def label(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
