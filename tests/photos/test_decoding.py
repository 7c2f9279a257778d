"""Every kind of picture file gives the pixels that a viewer shows."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, JpegImagePlugin

from singa.datasets.resize_rule import ResizeRule
from singa.datasets.sources.photos.decoder import BadPhoto, decode, pixels

SQUARE = ResizeRule(height=8, width=8)


def scene(width=64, height=32):
    """Smooth, and different under every turn and mirror."""
    down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray((255 * np.stack([across, down, across * down], axis=-1)).astype(np.uint8))


@pytest.fixture
def save(tmp_path):
    def save(picture, format, name="photo", **options):
        picture.save(tmp_path / name, format, **options)
        return str(tmp_path / name)

    return save


def assert_near(found, wanted, most):
    assert np.abs(np.asarray(found, float) - np.asarray(wanted, float)).max() <= most


# How a camera stores an upright scene under each orientation.
STORED = {
    1: lambda rows: rows,
    2: lambda rows: rows[:, ::-1],
    3: lambda rows: rows[::-1, ::-1],
    4: lambda rows: rows[::-1],
    5: lambda rows: rows.swapaxes(0, 1),
    6: np.rot90,
    7: lambda rows: rows[::-1, ::-1].swapaxes(0, 1),
    8: lambda rows: np.rot90(rows, -1),
}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_photos_come_upright(orientation, format, save):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(Image.fromarray(STORED[orientation](np.asarray(scene(128, 64)))), format, exif=exif, **quality(format))
    assert_near(pixels(path, ResizeRule(height=8, width=16, fit="pad")), scene(128, 64).resize((16, 8), 2), 8)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "YCbCr"])
def test_a_tiff_on_its_side_comes_upright_in_every_mode(mode, compression, save):
    upright = scene(16, 8).convert(mode)
    path = save(upright.transpose(Image.Transpose.ROTATE_90), "TIFF", tiffinfo={0x0112: 6}, compression=compression)
    assert_near(pixels(path, ResizeRule(height=8, width=16)), upright.convert("RGB"), 3)


def quality(format):
    return {"quality": 98} if format in ("JPEG", "WEBP") else {}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_broken_exif_does_not_spoil_a_photo(save):
    path = save(Image.new("RGB", (8, 8), "blue"), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fnonsense")
    assert_near(pixels(path, SQUARE), (0, 0, 255), 2)


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("YCbCr", "TIFF"), ("P", "GIF"), ("P", "PNG"), ("P", "BMP"), ("RGB", "PPM")],
)
def test_other_colour_spaces_become_rgb(mode, format, save):
    path = save(Image.new("RGB", (40, 40), (204, 102, 51)).convert(mode), format)
    assert_near(pixels(path, SQUARE), (204, 102, 51), 3)


@pytest.mark.parametrize(("mode", "value", "wanted"), [("L", 90, 90), ("1", 1, 255), ("F", 0.2, 51)])
def test_grey_becomes_rgb(mode, value, wanted, save):
    assert pixels(save(Image.new(mode, (9, 9), value), "TIFF"), SQUARE).tolist() == [[[wanted] * 3] * 8] * 8


@pytest.mark.parametrize("name", ["x.JPEG", "x.png", "x.gif", "x"])
@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "BMP"])
def test_content_chooses_the_decoder(format, name, save):
    assert_near(pixels(save(Image.new("RGB", (8, 8), (0, 0, 200)), format, name), SQUARE), (0, 0, 200), 3)


@pytest.mark.parametrize(
    ("mode", "colour", "format", "options", "wanted"),
    [
        ("RGBA", (255, 0, 0, 0), "PNG", {}, (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "PNG", {}, (255, 127, 127)),
        ("RGBA", (255, 0, 0, 0), "WEBP", {"lossless": True, "exact": True}, (255, 255, 255)),
        ("RGBA", (255, 0, 0, 0), "TIFF", {}, (255, 255, 255)),
        ("LA", (0, 0), "PNG", {}, (255, 255, 255)),
        ("LA", (0, 51), "PNG", {}, (204, 204, 204)),
        ("P", (255, 0, 0), "PNG", {"transparency": 0}, (255, 255, 255)),
        ("P", (255, 0, 0), "GIF", {"transparency": 0}, (255, 255, 255)),
        ("RGB", (255, 0, 0), "PNG", {"transparency": (255, 0, 0)}, (255, 255, 255)),
        ("L", 7, "PNG", {"transparency": 7}, (255, 255, 255)),
        ("I;16", 7, "PNG", {"transparency": 7}, (255, 255, 255)),
    ],
)
def test_transparency_shows_white_and_not_the_hidden_colour(mode, colour, format, options, wanted, save):
    assert_near(pixels(save(Image.new(mode, (16, 16), colour), format, **options), SQUARE), wanted, 1)


@pytest.mark.parametrize(("dtype", "format"), [("<u2", "PNG"), ("<u2", "TIFF"), (">u2", "TIFF"), ("<i4", "PPM")])
@pytest.mark.parametrize(("value", "wanted"), [(1000, 4), (32896, 128), (65535, 255)])
def test_sixteen_bits_are_scaled(value, wanted, dtype, format, save):
    assert_near(pixels(save(Image.fromarray(np.full((8, 8), value, dtype)), format), SQUARE), wanted, 0)


def test_values_of_no_known_scale_are_refused(save):
    with pytest.raises(BadPhoto, match="run from 300 to 300"):
        pixels(save(Image.new("F", (8, 8), 300), "TIFF"), SQUARE)


@pytest.mark.parametrize(
    ("format", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), *((name, {}) for name in ("PNG", "WEBP", "BMP", "GIF", "TIFF"))],
)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_file_cut_short_is_bad(share, format, options, tmp_path):
    whole = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)).save(whole, format, **options)
    (tmp_path / "cut").write_bytes(whole.getvalue()[: int(share * whole.tell())])
    with pytest.raises(BadPhoto):
        pixels(str(tmp_path / "cut"), SQUARE)


def png_header(side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)) + chunk(b"IDAT")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (png_header(12_500), "over 150 million pixels"),
        (png_header(100_000), "over 150 million pixels"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n", "not a picture"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_reason_is_given(content, reason, tmp_path):
    (tmp_path / "x.jpg").write_bytes(content)
    with pytest.raises(BadPhoto, match=reason):
        pixels(str(tmp_path / "x.jpg"), SQUARE)


@pytest.mark.parametrize("size", [(64, 32), (33, 71), (5, 3), (1, 1)])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_the_recipe_can_be_followed_with_pillow_alone(fit, size, save):
    photo = scene(*size)
    recipe = json.loads(json.dumps(ResizeRule(height=12, width=16, fit=fit).described()))
    wanted_size, method = (recipe["width"], recipe["height"]), Image.Resampling[recipe["resample"].upper()]
    wanted = {
        "crop": lambda: ImageOps.fit(photo, wanted_size, method),
        "pad": lambda: ImageOps.pad(photo, wanted_size, method, color=(128, 128, 128)),
        "stretch": lambda: photo.resize(wanted_size, method),
    }[recipe["fit"]]()
    assert_near(pixels(save(photo, "PNG"), ResizeRule.model_validate(recipe)), wanted, 1)


def test_a_large_jpeg_is_decoded_small_to_nearly_the_same_pixels(save, monkeypatch):
    path = save(scene(1001, 603), "JPEG", quality=95)
    with Image.open(path) as photo:
        wanted = ImageOps.fit(photo, (32, 32), Image.Resampling.BILINEAR)
    decoded_sizes, load = set(), JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda self: decoded_sizes.add(self.size) or load(self))
    assert_near(pixels(path, ResizeRule(height=32, width=32)), wanted, 2)
    assert decoded_sizes == {(126, 76)}


def test_a_region_is_cut_from_the_upright_original(save):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(Image.fromarray(np.rot90(np.asarray(scene(400, 200)))), "JPEG", exif=exif, quality=98)
    found = decode(path, SQUARE, lambda width, height: (0, height / 2, width / 4, height))
    assert_near(found, scene(400, 200).resize((8, 8), Image.Resampling.BILINEAR, (0, 100, 100, 200)), 4)
