"""Trained models as bytes: an uncompressed npz of arrays, with their structure in JSON.

The bytes may come from any table's owner, so loading runs no pickle, and builds only the dataclasses that the type
hints of the expected class lead to.
"""

import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from solid_pg.methods.arrays import Array

T = TypeVar("T")
Tree = Any
"""A stored value before it is built. A dataclass is {"class": its name, "fields": a Tree for each}, a tuple is a list,
and arrays and plain values are themselves."""

FORMAT = 2


def dumps(model: object) -> bytes:
    arrays: dict[str, Any] = {}
    header = json.dumps({"format": FORMAT, "model": _flatten(model, arrays)})
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def loads(data: bytes, kind: type[T], format: int = FORMAT, convert: Callable[[Tree], Tree] = lambda tree: tree) -> T:
    """The instance of `kind` that `dumps` stored. Raises ValueError for anything else.

    A migration names the older `format` that it expects, and gives the function that converts such a tree.
    """
    try:
        arrays = _read_arrays(data)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != format:
            raise ValueError(f"its format is {header['format']}, but this version reads {format}")
        model: T = _build(convert(_with_arrays(header["model"], arrays)), kind)
        return model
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
    if is_dataclass(value):
        content = {field.name: _flatten(getattr(value, field.name), arrays) for field in fields(value) if field.init}
        return {"class": type(value).__name__, "fields": content}
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"cannot store a {type(value).__name__}")


def _with_arrays(node: Any, arrays: dict[str, Array]) -> Tree:
    if isinstance(node, list):
        return [_with_arrays(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    return node | {"fields": {name: _with_arrays(item, arrays) for name, item in dict(node["fields"]).items()}}


_hints = cache(get_type_hints)


def _build(tree: Tree, hint: Any) -> Any:
    for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        origin = get_origin(option)
        if origin is tuple:
            if isinstance(tree, list):
                return tuple(_build(item, get_args(option)[0]) for item in tree)
        elif option is Array or origin is get_origin(Array):
            if isinstance(tree, np.ndarray):
                return tree
        elif isinstance(option, type) and is_dataclass(option):
            if isinstance(tree, dict) and tree["class"] == option.__name__:
                return option(**{name: _build(item, _hints(option)[name]) for name, item in tree["fields"].items()})
        elif isinstance(tree, int | float if option is float else option):
            return tree
    raise ValueError(f"a field is not of the type {hint}")
