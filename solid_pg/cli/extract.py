"""solid-pg extract: a folder of images becomes a table of feature vectors."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from solid_pg.cli import Subparsers
from solid_pg.cli.connection import add_dsn, connect
from solid_pg.errors import BAD_DATA, SolidError

if TYPE_CHECKING:
    from solid_pg.features.extractors import Vector
    from solid_pg.features.folder import Extracted, Files

_DEFAULT = "edge_histogram"
_AUTO = "auto"


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "extract",
        help="turn a folder of images into a table of feature vectors",
        description="Turn DIR/<row>/<attribute>.png (or .jpg and so on) into a table with a vector column per "
        "attribute. Run it again to add or update rows: each column keeps its extractor.",
    )
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument("--table", required=True, metavar="NAME", help="as written in SQL, with or without a schema")
    parser.add_argument(
        "--features",
        metavar="LIST",
        help=f"an extractor, or {_AUTO}, or a list such as lbp,photo=color_layout (default: {_DEFAULT})",
    )
    parser.add_argument("--combinations", type=int, default=10, metavar="N", help=f"how many {_AUTO} tries (10)")
    parser.add_argument("--seed", type=int, default=0, help=f"of {_AUTO}'s sample and combinations (0)")
    parser.add_argument("--jobs", type=int, metavar="N", help="processes (default: one per core)")
    add_dsn(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from solid_pg.features.folder import scan
    from solid_pg.features.table import FeatureTable

    for option, least in (("jobs", 1), ("combinations", 1), ("seed", 0)):
        if (value := getattr(args, option)) is not None and value < least:
            raise SolidError(f"--{option} must be at least {least}, not {value}")
    rows = scan(args.directory)
    attributes = sorted({attribute for files in rows.values() for attribute in files})
    asked = _asked(args.features, attributes)
    faults: list[str] = []
    with connect(args) as connection:
        table = FeatureTable(connection, args.table)
        for attribute, name in asked.items():
            table.check(attribute, None if name == _AUTO else name)
        chosen = {attribute: table.recorded.get(attribute, name or _DEFAULT) for attribute, name in asked.items()}
        if _AUTO in chosen.values():
            chosen = _select(list(rows.values()), chosen, args)
        table.write(chosen, zip(rows, _vectors(list(rows.values()), chosen, args.jobs, faults), strict=True))
    for attribute, name in chosen.items():
        print(f"{attribute}: {name}")
    images = sum(map(len, rows.values()))
    print(f"{args.table}: {len(rows)} rows from {images - len(faults)} images")
    if faults:
        raise SolidError(
            f"{len(faults)} of {images} images could not be read and are stored as NULL",
            "Mend or remove the files named above, and run the command again.",
            BAD_DATA,
        )


def _asked(features: str | None, attributes: Sequence[str]) -> dict[str, str | None]:
    """What --features says of each attribute, if anything."""
    from solid_pg.features.extractors import find

    named: dict[str, str] = {}
    for item in [] if features is None else features.split(","):
        attribute, _, name = item.strip().rpartition("=")
        if name != _AUTO:
            find(name)
        if attribute and attribute not in attributes:
            raise SolidError(f'no image is called "{attribute}"', f"The attributes are {', '.join(attributes)}.")
        if attribute in named:
            raise SolidError(
                f"--features gives both {named[attribute]} and {name} for {attribute or 'every attribute'}",
                "Give each attribute one extractor, as in photo=color_layout,scan=lbp.",
            )
        named[attribute] = name
    return {attribute: named.get(attribute, named.get("")) for attribute in attributes}


def _select(rows: Sequence[Files], chosen: Mapping[str, str], args: argparse.Namespace) -> dict[str, str]:
    import numpy as np

    from solid_pg.features import selection

    rng = np.random.default_rng(args.seed)
    fixed = {attribute: None if name == _AUTO else name for attribute, name in chosen.items()}
    combinations = selection.draw(fixed, args.combinations, rng)
    wanted = {attribute: sorted({combination[attribute] for combination in combinations}) for attribute in chosen}
    sample = [rows[index] for index in rng.permutation(len(rows))[: selection.SAMPLE_ROWS]]
    return selection.best(combinations, [row.vectors for row in _progress("choosing", sample, wanted, args.jobs)])


def _vectors(
    rows: Sequence[Files], chosen: Mapping[str, str], jobs: int | None, faults: list[str]
) -> Iterator[dict[str, Vector]]:
    """Each row's vectors. Unreadable images are reported at once and added to `faults`."""
    from tqdm import tqdm

    for row in _progress("extracting", rows, {attribute: [name] for attribute, name in chosen.items()}, jobs):
        for fault in row.faults:
            tqdm.write(f"solid-pg: {fault}", sys.stderr)
        faults.extend(row.faults)
        yield {attribute: vector for (attribute, _), vector in row.vectors.items()}


def _progress(
    label: str, rows: Sequence[Files], wanted: Mapping[str, Sequence[str]], jobs: int | None
) -> Iterator[Extracted]:
    from tqdm import tqdm

    from solid_pg.features.folder import extract_rows

    with closing(extract_rows(rows, wanted, jobs)) as extracted:
        yield from tqdm(extracted, label, len(rows), unit="row", mininterval=1)
