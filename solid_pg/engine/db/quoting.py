"""Every name and value in generated SQL goes through here."""

import json
import math
from collections.abc import Iterable

NAME_BYTES = 63
"""PostgreSQL's limit for a name."""


def cut_name(name: str, size: int = NAME_BYTES) -> str:
    return name.encode()[:size].decode(errors="ignore")


def ident(*parts: str) -> str:
    """A quoted, possibly qualified, name."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(value: object) -> str:
    """A constant that means the same under any `standard_conforming_strings` and `search_path`."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        number = repr(float(value)) if math.isfinite(value) else json.dumps(value)
        return f"'{number}'::double precision"
    if isinstance(value, str):
        quoted = "'" + value.replace("'", "''") + "'"
        return "E" + quoted.replace("\\", "\\\\") if "\\" in value else quoted
    raise TypeError(f"no SQL literal for {type(value).__name__}")


def array(expressions: Iterable[str]) -> str:
    return f"ARRAY[{', '.join(expressions)}]"


def text_array(values: Iterable[str]) -> str:
    return f"{array(map(literal, values))}::pg_catalog.text[]"


def dumps(value: object) -> str:
    """JSON for the server, without escapes for letters: a SQL_ASCII database cannot read those."""
    return json.dumps(value, allow_nan=False, ensure_ascii=False)


def jsonb(value: object) -> str:
    return f"{literal(dumps(value))}::pg_catalog.jsonb"


def body(code: str) -> str:
    """A function's source, between dollar quotes that do not occur in it."""
    tag = "$solid$"
    while tag in code:
        tag = tag[:-1] + "_$"
    return f"{tag}\n{code}\n{tag}"
