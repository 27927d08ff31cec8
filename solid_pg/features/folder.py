"""A folder of images laid out as `<row>/<attribute>.<suffix>`, and their extraction on several cores."""

import signal
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.features.extractors import EXTRACTORS, Vector
from solid_pg.features.image import SUFFIXES, read

Files = dict[str, Path]
"""One row's images, by attribute."""


@dataclass
class Extracted:
    """One row's vectors, by attribute and extractor, and a message for each image that could not be read."""

    vectors: dict[tuple[str, str], Vector] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def scan(directory: Path) -> dict[str, Files]:
    """Each row's files, by the row's name. Hidden entries and files that are not named as images are left out."""
    rows = {folder.name: _images(folder) for folder in _visible(directory) if folder.is_dir()}
    if not any(rows.values()):
        raise SolidError(f'found no images in "{directory}"', "Lay them out as DIR/<row>/<attribute>.png.")
    return rows


def extract_rows(
    rows: Sequence[Files], wanted: Mapping[str, Sequence[str]], jobs: int | None
) -> Generator[Extracted, None, None]:
    """Apply each attribute's `wanted` extractors, in the order of `rows`. No `jobs` means a process per core."""
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker)
    try:
        yield from pool.map(partial(_extract_row, wanted), rows)
    finally:
        pool.shutdown(cancel_futures=True)


def _visible(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    for path in paths:
        try:
            path.name.encode()
        except UnicodeEncodeError as error:
            raise SolidError(f"the name of {str(path)!a} is not UTF-8", "Rename it.", BAD_DATA) from error
    return paths


def _images(folder: Path) -> Files:
    files: Files = {}
    for path in _visible(folder):
        if path.suffix.lower() not in SUFFIXES:
            continue
        if path.stem in files:
            raise SolidError(f'"{files[path.stem]}" and "{path}" are the same attribute', "Keep one of them.")
        files[path.stem] = path
    return files


def _start_worker() -> None:
    # The parent alone answers an interrupt, so that it prints no traceback per worker.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)


def _extract_row(wanted: Mapping[str, Sequence[str]], files: Files) -> Extracted:
    row = Extracted()
    for attribute in sorted(files.keys() & wanted.keys()):
        try:
            picture = read(files[attribute])
        except SolidError as error:
            row.faults.append(error.message)
        else:
            row.vectors.update({(attribute, name): EXTRACTORS[name](picture) for name in wanted[attribute]})
    return row
