"""Header cells into column names."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from solid_pg.engine.db.quoting import NAME_BYTES, cut_name
from solid_pg.errors import UNDEFINED_COLUMN, SolidError
from solid_pg.loading.source import Notice

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def column_names(labels: Sequence[str], notice: Notice) -> list[str]:
    """Distinct lower-case names: `Body Mass (g)` becomes body_mass_g, and a blank third label column_3."""
    wanted = [_plain(label) or f"column_{position}" for position, label in enumerate(labels, 1)]
    names: list[str] = []
    for position, name in enumerate(wanted, 1):
        if name in names or name in _SYSTEM_COLUMNS:
            free = unused(name, {*wanted, *names})
            notice(f'column {position} is named "{free}", since "{name}" is taken')
            name = free
        names.append(name)
    return names


def unused(name: str, taken: Collection[str]) -> str:
    """The first of name, name_2, name_3 and so on that is not taken."""
    candidate, count = name, 1
    while candidate in taken:
        count += 1
        candidate = cut_name(name, NAME_BYTES - len(f"_{count}")) + f"_{count}"
    return candidate


def resolve(given: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that an option names, by their names in the table or their labels in the file."""
    found = [name if name in names else _plain(name) for name in given]
    for name in found:
        if name not in names:
            raise SolidError(f'the file has no column "{name}"', f"Use one of {', '.join(names)}.", UNDEFINED_COLUMN)
    return found


def _plain(label: str) -> str:
    text = unicodedata.normalize("NFKC", label).lower()
    # Marks count as letters: Devanagari and Thai write their vowels with them.
    kept = "".join(char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return cut_name(re.sub(" +", "_", kept.strip()))
