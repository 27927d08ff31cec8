"""Find similar fonts when letters are missing, as in Figure 1 of the SOLID paper: python docs/fonts.py

Replaces the table `example_fonts` and writes the picture fonts.png, or the file named by the first argument.
"""

import random
import string
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import psycopg
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont

from solid_pg.embedded import default

LETTERS = string.ascii_lowercase
MISSING = 0.3  # The share of letters left out.
SIDE = 64  # Of a letter's image, in pixels.
SIMILAR = """
    SELECT font.id, solid_dist(font, given) AS distance FROM example_fonts font, example_fonts given
    WHERE given.id = %s ORDER BY distance, font.id LIMIT 5
"""


def installed_fonts() -> dict[str, str]:
    """The files of the system's fonts and Matplotlib's, by name. Fonts of symbols are left out."""
    fonts = {}
    for path in sorted(findSystemFonts() + findSystemFonts([matplotlib.get_data_path()])):
        font = FT2Font(path)
        if font.scalable and all(font.get_name_index(letter) for letter in LETTERS):
            fonts[f"{font.family_name} {font.style_name}".replace("/", " ")] = path
    return dict(sorted(fonts.items()))


def render(folder: Path, missing: float) -> None:
    """Write folder/<font>/<letter>.png, leaving out about `missing` of the letters."""
    rng = random.Random(0)
    for name, path in installed_fonts().items():
        font = ImageFont.truetype(path, SIDE * 3 // 4)
        (folder / name).mkdir()
        for letter in LETTERS:
            if rng.random() >= missing:
                image = Image.new("L", (SIDE, SIDE), "white")
                ImageDraw.Draw(image).text((SIDE / 2, SIDE * 0.72), letter, font=font, anchor="ms")
                image.save(folder / name / f"{letter}.png")


def draw(folder: Path, answers: list[list[tuple[str, float]]]) -> Image.Image:
    """A line per font, with a pink cell for each letter that the database never saw."""
    cell, margin = SIDE // 2, 340
    sheet = Image.new(
        "RGB", (margin + cell * len(LETTERS), cell * (sum(map(len, answers)) + len(answers) - 1)), "white"
    )
    pen, top = ImageDraw.Draw(sheet), 0
    for answer in answers:
        for rank, (name, distance) in enumerate(answer):
            label = f"{distance:.2f}   {name}" if rank else f"Like {name}:"
            pen.text((24 if rank else 6, top + 8), label, "black" if rank else "navy", font_size=14)
            for column, letter in enumerate(LETTERS):
                file, left = folder / name / f"{letter}.png", margin + column * cell
                if file.exists():
                    sheet.paste(Image.open(file).reduce(2), (left, top))
                else:
                    pen.rectangle((left + 2, top + 2, left + cell - 3, top + cell - 3), "mistyrose")
            top += cell
        top += cell
    return sheet


def main(dsn: str, picture: Path) -> None:
    with tempfile.TemporaryDirectory() as name, psycopg.connect(dsn, autocommit=True) as connection:
        folder = Path(name)
        render(folder, MISSING)
        connection.execute("DROP TABLE IF EXISTS example_fonts CASCADE")
        command = ["extract", name, "--table", "example_fonts", "--features", "zernike", "--dsn", dsn]
        subprocess.run([sys.executable, "-m", "solid_pg", *command], check=True)
        connection.execute("CALL solid_fit('example_fonts')")
        queries = random.Random(0).sample(sorted(font.name for font in folder.iterdir()), 4)
        draw(folder, [connection.execute(SIMILAR, [query]).fetchall() for query in queries]).save(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(default.start(), Path(sys.argv[1] if len(sys.argv) > 1 else "fonts.png"))
