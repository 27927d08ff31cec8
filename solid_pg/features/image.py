"""Decoding: any supported file becomes an upright 8-bit RGB picture of a size that every extractor can take."""

import io
import os

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from solid_pg.errors import BAD_DATA, WRONG_TYPE, SolidError

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

# Pillow reads more than these, but hands some formats, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm", ".pnm"}
LONGEST_SIDE = 256  # Textures are counted in pixels, so large pictures are brought to one scale.
SHORTEST_SIDE = 8  # The window of color_structure.


def read(source: Source) -> Image.Image:
    """Decode a path or a file's bytes. Transparent areas become white, and an animation gives its first frame."""
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise SolidError(f"an image must be a path or bytes, not {type(source).__name__}", sqlstate=WRONG_TYPE)
    file = os.fspath(source) if isinstance(source, str | os.PathLike) else io.BytesIO(source)
    label = f'image "{file}"' if isinstance(file, str) else "the image"
    try:
        with Image.open(file, formats=FORMATS) as image:
            return _resized(_on_white(_eight_bit(ImageOps.exif_transpose(image))))
    except UnidentifiedImageError as error:
        raise SolidError(
            f"cannot read {label}: not in a known format", f"The formats are {', '.join(FORMATS)}.", BAD_DATA
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise SolidError(f"cannot read {label}: {getattr(error, 'strerror', None) or error}", None, BAD_DATA) from error


def _eight_bit(image: Image.Image) -> Image.Image:
    """Rescale deep grey, which Pillow's own conversion would clip at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    white = 1 if image.mode == "F" else 65535
    levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
    if "transparency" in image.info:
        levels = np.where(levels == image.info["transparency"], white, levels)
    return Image.fromarray(np.rint(levels.clip(0, white) * (255 / white)).astype(np.uint8))


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _resized(image: Image.Image) -> Image.Image:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BOX, reducing_gap=None)
    return image.resize((max(image.width, SHORTEST_SIDE), max(image.height, SHORTEST_SIDE)), Image.Resampling.NEAREST)
