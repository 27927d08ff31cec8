"""Trained models as bytes: an uncompressed npz of arrays, with their structure in JSON.

The bytes may come from any table's owner, so loading runs no pickle and builds only the listed dataclasses.
"""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from solid_pg.methods.arrays import Array

FORMAT = 1
_MODULE_OF = {
    "Basis": "reduction",
    "Code": "code",
    "Coder": "coder",
    "Fence": "outliers",
    "Layers": "layers",
    "Linear": "linear",
    "Network": "network",
    "Nonlinear": "nonlinear",
    "Popov": "paper",
    "Projection": "default",
    "Ranking": "ranking",
    "Reduction": "reduction",
    "Space": "space",
}


def dumps(model: object) -> bytes:
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT, "model": _flatten(model, arrays)})
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    """The Network or Coder that `dumps` stored. Raises ValueError for anything else."""
    try:
        arrays = _read_arrays(data)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError(f"its format is {header['format']}, but this version reads {FORMAT}")
        if header["model"]["class"] not in ("Network", "Coder"):
            raise ValueError("it is neither a network nor a coder")
        return _build(header["model"], arrays)
    except (ValueError, LookupError, TypeError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile) as error:
        raise ValueError(f"malformed model: {error}") from error


def _read_arrays(data: bytes) -> dict[str, Array]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries = archive.infolist()
        if any(entry.compress_type for entry in entries) or sum(entry.file_size for entry in entries) > len(data):
            raise ValueError("it is compressed")
        arrays = {
            entry.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(entry), allow_pickle=False)
            for entry in entries
        }
    if any(array.dtype.kind not in "biuf" for array in arrays.values()):
        raise ValueError("an array is not numeric")
    return arrays


def _flatten(value: object, arrays: dict[str, Any]) -> object:
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return [_flatten(item, arrays) for item in value]
    if is_dataclass(value) and type(value).__name__ in _MODULE_OF:
        content = {field.name: _flatten(getattr(value, field.name), arrays) for field in fields(value) if field.init}
        return {"class": type(value).__name__, "fields": content}
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"cannot store a {type(value).__name__}")


def _build(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return tuple(_build(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    kind, hints = _dataclass(node["class"])
    content = {name: _build(item, arrays) for name, item in dict(node["fields"]).items()}
    for name, value in content.items():
        if not _conforms(value, hints[name]):
            raise ValueError(f"{kind.__name__}.{name} has the wrong type")
    return kind(**content)


@cache
def _dataclass(name: str) -> tuple[type, dict[str, Any]]:
    kind = getattr(import_module(f"{__package__}.{_MODULE_OF[name]}"), name)
    return kind, get_type_hints(kind)


def _conforms(value: object, hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is tuple:
        return isinstance(value, tuple) and all(_conforms(item, get_args(hint)[0]) for item in value)
    if hint is Array or origin is get_origin(Array):
        return isinstance(value, np.ndarray)
    return isinstance(value, int | float if hint is float else hint)
