"""The time that each extractor takes on a 256x256 PNG, decoding included: python -m benchmarks.extractors"""

import argparse
import io
from functools import partial

from PIL import Image
from skimage import data

from benchmarks.database import seconds
from solid_pg.features import EXTRACTORS, extract


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=50)
    args = parser.parse_args()
    photograph = io.BytesIO()
    Image.fromarray(data.astronaut()).resize((256, 256)).save(photograph, "PNG")  # type: ignore[no-untyped-call]
    print("| extractor | length | median ms |\n|---|---|---|")
    for name, extractor in EXTRACTORS.items():
        taken = 1000 * seconds(partial(extract, photograph.getvalue(), name), args.repeats)
        print(f"| `{name}` | {extractor.width} | {taken:.1f} |")


if __name__ == "__main__":
    main()
