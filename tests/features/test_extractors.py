import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from solid_pg.errors import SolidError
from solid_pg.features import EXTRACTORS, extract
from solid_pg.features.image import read

Y, X = np.mgrid[:64, :64]
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)
RED, BLUE = (255, 0, 0), (0, 0, 255)


def encoded(picture, format="PNG", **options):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def painted(mask, ink=(255, 255, 255), paper=(0, 0, 0)):
    return encoded(np.where(mask[..., None], ink, paper).astype(np.uint8))


def flat(color):
    return encoded(Image.new("RGB", (32, 32), color))


@pytest.mark.parametrize("name", EXTRACTORS)
@pytest.mark.parametrize("size", [(1, 1), (2, 3), (1, 900), (700, 300)])
def test_any_size_gives_the_same_width(name, size):
    vector = extract(encoded(Image.fromarray(NOISE).resize(size)), name)
    assert vector.shape == (EXTRACTORS[name].width,)
    assert vector.dtype == np.float32
    assert np.abs(vector).max() < 3


@pytest.mark.parametrize(
    ("kind", "mask"),
    [(0, X % 2 == 0), (1, Y % 2 == 0), (4, (X + Y) % 2 == 0)],
    ids=["vertical", "horizontal", "chequered"],
)
def test_stripes_fall_in_their_edge_bin(kind, mask):
    assert extract(painted(mask), "edge_histogram").tolist() == np.tile(np.eye(5)[kind], 16).tolist()


@pytest.mark.parametrize(("kind", "across"), [(2, X + Y), (3, X - Y)], ids=["45", "135"])
def test_diagonal_stripes_fall_in_their_edge_bin(kind, across):
    stripes = (128 + 100 * np.sin(across / 3)).astype(np.uint8)
    assert extract(encoded(stripes), "edge_histogram").reshape(16, 5).argmax(axis=1).tolist() == [kind] * 16


def test_edge_regions_run_row_by_row():
    top_right = (X % 2 == 0) & (X >= 48) & (Y < 16)
    assert np.flatnonzero(extract(painted(top_right), "edge_histogram")).tolist() == [3 * 5]


def test_lbp_ignores_brightness_and_sees_direction():
    grey = NOISE[..., 0] // 2
    assert extract(encoded(grey), "lbp") == pytest.approx(extract(encoded(grey + 100), "lbp"), abs=0.002)
    assert extract(flat("grey"), "lbp").max() == 1
    assert np.abs(extract(painted(X % 8 < 4), "lbp") - extract(painted(Y % 8 < 4), "lbp")).max() > 0.1


def test_haralick_of_fine_stripes():
    # Three of the four directions always step between black and white, and the fourth never does.
    energy, contrast, correlation, variance = extract(painted(X % 2 == 0), "haralick")[:4]
    assert (energy, contrast, correlation, variance) == pytest.approx((0.5, 0.75, -0.5, 1))


@pytest.mark.parametrize("angle", [30, 90, 145])
def test_zernike_ignores_rotation_but_not_shape(angle):
    triangle, bar = Image.new("L", (200, 200), 255), Image.new("L", (200, 200), 255)
    ImageDraw.Draw(triangle).polygon([(50, 50), (160, 90), (70, 150)], fill=0)
    ImageDraw.Draw(bar).rectangle((30, 90, 170, 110), fill=0)
    upright = extract(encoded(triangle), "zernike")
    turned = extract(encoded(triangle.rotate(angle, Image.Resampling.BILINEAR, fillcolor=255)), "zernike")
    assert upright[0] == pytest.approx(1 / np.pi)
    assert np.linalg.norm(upright - turned) < 0.02
    assert np.linalg.norm(upright - extract(encoded(bar), "zernike")) > 0.5


def test_texture_spectrum_ignores_turns_and_mirrors():
    spectrum = extract(encoded(NOISE), "texture_spectrum")
    assert spectrum == pytest.approx(extract(encoded(np.rot90(NOISE)[::-1]), "texture_spectrum"))
    assert sorted(extract(painted(X % 2 == 0), "texture_spectrum"))[-3:] == [0, 0.5, 0.5]


def test_color_histogram_counts_pixels():
    histogram = extract(painted(X < 16, RED, BLUE), "color_histogram").reshape(6, 6, 6)
    assert (histogram[5, 0, 0], histogram[0, 0, 5]) == (0.25, 0.75)


def test_color_layout_sees_where_the_light_is():
    assert extract(flat("white"), "color_layout") == pytest.approx([1, 0, 0, 0, 0, 0, 0.5, 0, 0, 0.5, 0, 0], abs=0.003)
    assert extract(painted(X < 32), "color_layout")[:3] == pytest.approx([0.5, 0.453, 0], abs=0.001)
    assert extract(painted(Y >= 32), "color_layout")[:3] == pytest.approx([0.5, 0, -0.453], abs=0.001)


def test_scalable_color_is_a_haar_transform():
    red, blue = extract(flat(RED), "scalable_color"), extract(flat(BLUE), "scalable_color")
    assert red[0] == blue[0] == pytest.approx(1 / 16)
    assert red @ blue == pytest.approx(0, abs=1e-7)
    assert extract(painted(X < 32, RED, BLUE), "scalable_color") == pytest.approx((red + blue) / 2**0.5, abs=1e-6)


def test_color_structure_tells_scattered_from_gathered():
    scattered, gathered = painted(X % 2 == 0, RED, BLUE), painted(X < 32, RED, BLUE)
    assert extract(scattered, "color_histogram").tolist() == extract(gathered, "color_histogram").tolist()
    assert sorted(extract(scattered, "color_structure"))[-3:] == [0, 1, 1]
    assert sorted(extract(gathered, "color_structure"))[-3:] == pytest.approx([0, 32 / 57, 32 / 57])


@pytest.mark.parametrize(
    "file",
    [
        lambda grey: encoded(grey),
        lambda grey: encoded(Image.fromarray(grey).convert("P")),
        lambda grey: encoded(Image.fromarray(grey).convert("CMYK"), "TIFF"),
        lambda grey: encoded(grey.astype(np.uint16) * 257),
        lambda grey: encoded(grey.astype(np.uint16) * 257, "PPM"),
        lambda grey: encoded((grey / 255).astype(np.float32), "TIFF"),
        lambda grey: encoded(np.dstack([0 * grey] * 3 + [255 - grey])),
        lambda grey: encoded(np.dstack([0 * grey, 255 - grey])),
    ],
    ids=["grey", "palette", "cmyk", "16-bit png", "16-bit pgm", "float", "transparent", "transparent grey"],
)
def test_every_mode_gives_the_same_picture(file):
    grey = NOISE[..., 0]
    assert np.array_equal(read(file(grey)), np.dstack([grey] * 3))


@pytest.mark.parametrize("mode", ["P", "L", "I;16"])
def test_a_transparent_colour_becomes_white(mode):
    assert np.min(read(encoded(Image.new(mode, (8, 8), 0), transparency=0))) == 255


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read(encoded(np.rot90(NOISE), exif=exif)), NOISE)


def test_a_path_and_bytes_agree(tmp_path):
    path = tmp_path / "noise.jpg"
    Image.fromarray(NOISE).save(path)
    assert len({extract(source, "lbp").tobytes() for source in (path, str(path), path.read_bytes())}) == 1


@pytest.mark.parametrize("content", [b"", b"not a picture", encoded(NOISE)[:2000], None], ids=range(4))
def test_an_unreadable_file_is_named(tmp_path, content):
    path = tmp_path / "broken.png"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SolidError, match=r'cannot read image ".*broken\.png"'):
        extract(path, "lbp")


def test_bad_arguments_are_named():
    with pytest.raises(SolidError, match='no extractor "sift"'):
        extract(flat("red"), "sift")
    with pytest.raises(SolidError, match="path or bytes, not ndarray"):
        extract(NOISE, "lbp")
