import json
from dataclasses import replace

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rawpy
import tifffile

import rawlight
from rawlight import InputError, Profile, mean_electrons
from tests.builders import photo, write
from tests.rawlight.cameras import X_TRANS, dng, png, tiled

SHAPE = (48, 72)
BAYER = [("RG", "GB"), ("GR", "BG"), ("GB", "RG"), ("BG", "GR")]
QUAD = ("RRGG", "RRGG", "GGBB", "GGBB")
UNEQUAL = ((500, 510), (520, 530))


@pytest.fixture
def mosaic():
    return np.random.default_rng(0).integers(600, 9000, SHAPE, dtype=np.uint16)


def as_libraw_sees(path):
    with rawpy.imread(str(path)) as raw:
        channels = raw.raw_colors_visible[:12, :12] % max(4, raw.num_colors) * (raw.num_colors > 1)
        letters = np.array(list(raw.color_desc.decode()))[channels].tolist()
        black = np.array(raw.black_level_per_channel)[channels].tolist()
        return raw.raw_image_visible.shape, letters, black, raw.white_level, raw.sizes.flip


def assert_darkens_and_reopens(cli, source, dest, *options):
    done = cli("darken", source, dest, "--factor", 0.25, "--json", *options)
    assert done.code == 0, done.err
    assert as_libraw_sees(dest) == as_libraw_sees(source)
    before, after = rawlight.read(source), rawlight.read(dest)
    for key in ("cfa", "black_dn", "white_dn", "iso", "orientation", "crop_xywh"):
        assert getattr(after, key) == getattr(before, key), key
    figures, sensor = json.loads(done.out), Profile().sensor_for(after)
    assert mean_electrons(after.mosaic_dn, sensor) == pytest.approx(
        figures["electrons_before"] / 4, rel=0.01
    )
    return before, after


@pytest.mark.parametrize(
    ("name", "shape", "cfa", "black", "white", "iso"),
    [
        ("canon_550d.dng", [1156, 1734], "RGGB", 2056, 15000, None),
        ("blackmagic_pocket.dng", [1112, 1952], "GBRG", 256, 51080, None),
        ("kodak_dc50.kdc", [512, 768], "GRBG", 0, 16383, 84),
    ],
)
def test_real_files(cli, reference, tmp_path, name, shape, cfa, black, white, iso):
    source, dest = reference / "raw" / name, tmp_path / "dark.dng"
    found = json.loads(cli("info", source, "--json").out)
    assert [found[k] for k in ("shape", "cfa", "black_dn", "white_dn", "iso")] == [
        shape,
        cfa,
        black,
        white,
        iso,
    ]
    assert_darkens_and_reopens(cli, source, dest, "--gain", 2, "--read-noise", 5)
    with rawpy.imread(str(source)) as before, rawpy.imread(str(dest)) as after:
        assert after.camera_whitebalance[:3] == pytest.approx(before.camera_whitebalance[:3])
        if before.color_matrix.any():
            np.testing.assert_allclose(after.color_matrix, before.color_matrix, atol=1e-4)
    assert "never guessed" in cli("darken", source, tmp_path / "a.dng", "--factor", 0.5).err
    for share in (0.001, 0.5, 0.95):
        cut = write(tmp_path / name, source.read_bytes()[: int(share * source.stat().st_size)])
        assert "cut short" in cli("info", cut).err


def test_a_linear_dng_is_refused(cli, reference):
    assert "camera's original file" in cli("info", reference / "raw" / "nikon_d500_linear.dng").err


@pytest.mark.parametrize(
    ("cfa", "black"),
    [
        *((cfa, UNEQUAL) for cfa in BAYER),
        (BAYER[0], ((500.25, 510.5), (520, 530.75))),
        (X_TRANS, ((512,),)),
        (X_TRANS, (500 + np.arange(36).reshape(6, 6)).tolist()),
        (("GM", "CY"), UNEQUAL),
        (("RG", "CB"), UNEQUAL),
        (("GM", "YC", "MG", "YC"), ((512,),)),
        (None, ((512,),)),
    ],
)
def test_any_pattern_and_black_levels(cli, mosaic, tmp_path, cfa, black):
    source = dng(tmp_path / "a.dng", mosaic, cfa, black, iso=800)
    before, _ = assert_darkens_and_reopens(
        cli, source, tmp_path / "b.dng", "--gain", 2, "--read-noise", 5
    )
    assert (before.cfa, before.iso) == (cfa, 800)
    assert (tiled(np.atleast_2d(before.black_dn), SHAPE) == tiled(black, SHAPE)).all()
    assert cli("develop", tmp_path / "b.dng", tmp_path / "b.jpg").code == 0


@pytest.mark.parametrize("cfa", [BAYER[1], X_TRANS])
@pytest.mark.parametrize("margins", [(2, 4), (3, 5)])
def test_tiles_start_at_the_visible_corner_past_any_margin(tmp_path, cfa, margins):
    shape, signal = (42, 60), dict(R=1000, G=2000, B=3000)
    stored = np.zeros(SHAPE, dtype=np.uint16)
    area = (*margins, *np.add(margins, shape).tolist())
    stored[area[0] : area[2], area[1] : area[3]] = np.vectorize(signal.get)(
        tiled(cfa, shape)
    ) + tiled(UNEQUAL, shape)
    frame = rawlight.read(dng(tmp_path / "a.dng", stored, cfa, UNEQUAL, active=area))
    seen = frame.mosaic_dn.shape
    assert (
        frame.mosaic_dn - tiled(frame.black_dn, seen)
        == np.vectorize(signal.get)(tiled(frame.cfa, seen))
    ).all()


@pytest.mark.parametrize(
    ("noise", "gains"),
    [((1e-4, 4e-8), [[1, 1], [1, 1]]), ((1e-4, 4e-8, 2e-4, 4e-8, 3e-4, 4e-8), [[2, 1], [3, 2]])],
)
def test_a_noise_profile_is_the_sensor(cli, mosaic, tmp_path, noise, gains):
    source = dng(tmp_path / "a.dng", mosaic, BAYER[1], white=10_512, noise=noise)
    for frame in assert_darkens_and_reopens(cli, source, tmp_path / "b.dng"):
        np.testing.assert_allclose(np.broadcast_to(frame.gain_dn_per_e, (2, 2)), gains)
        assert frame.read_noise_dn == pytest.approx(2)


@pytest.mark.parametrize("cfa", [BAYER[2], X_TRANS])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_on_the_upright_picture_covers_the_right_sites(cli, tmp_path, cfa, orientation):
    """The picture is the camera's JPEG: cropped, and turned by Pillow as a viewer would."""
    patch = np.zeros(SHAPE, dtype=np.uint8)
    patch[9:20, 30:37] = 1
    own = np.vectorize(dict(R=10, G=20, B=30).get)(tiled(cfa, SHAPE))
    stored = (4000 * patch.astype(int) + own + tiled(UNEQUAL, SHAPE)).astype(np.uint16)
    source = dng(
        tmp_path / "a.dng", stored, cfa, UNEQUAL, orientation=orientation, crop=(3, 2, 63, 41)
    )
    picture = PIL.Image.fromarray(patch[2:43, 3:66])
    picture.getexif()[274] = orientation
    picture = PIL.ImageOps.exif_transpose(picture)

    upright = rawlight.read(source).upright(picture.size)
    shape = upright.mosaic_dn.shape
    own = np.vectorize(dict(R=10, G=20, B=30).get)(tiled(upright.cfa, shape))
    assert (
        upright.mosaic_dn - tiled(upright.black_dn, shape) - own == 4000 * np.array(picture, int)
    ).all()
    options = ("--gain", 1, "--read-noise", 1)
    dark = assert_darkens_and_reopens(cli, source, tmp_path / "b.dng", *options)[1].upright()
    found = mean_electrons(dark.mosaic_dn, Profile().sensor_for(dark), [picture.getbbox()])
    assert found == pytest.approx(1005, abs=15)


def test_four_colours_need_no_list_of_planes(mosaic, tmp_path):
    for cfa in (("GM", "CY"), ("RG", "CB")):
        assert rawlight.read(dng(tmp_path / "a.dng", mosaic, cfa, without=50710)).cfa == cfa


def test_long_tags_are_read_whole_and_the_colour_profile_is_passed_on(tmp_path):
    deltas, curve = [0, 1] * 600 + [4, 1] * 600, np.linspace(0, 1, 2048, dtype="f4").tolist()
    extra = [
        (50716, "2i", 1200, deltas),
        (50940, "f", 2048, curve),
        (50936, "s", 0, "Café".encode()),
    ]
    frame = rawlight.read(dng(tmp_path / "a.dng", np.ones((1200, 30), "u2"), extra=extra))
    rawlight.write(frame, tmp_path / "b.dng")
    with tifffile.TiffFile(tmp_path / "b.dng") as file:
        tags = file.pages.first.tags
        assert (frame.black_dn, list(tags[50940].value), tags[50936].value) == (514, curve, "Café")


def test_a_jpeg_of_another_size_is_the_middle(mosaic):
    frame = rawlight.Frame(mosaic, BAYER[0], orientation=6)
    assert (frame.upright((46, 70)).mosaic_dn == np.rot90(mosaic[1:-1, 1:-1], -1)).all()
    with pytest.raises(InputError, match="does not fit"):
        frame.upright((70, 46))


@pytest.mark.parametrize("suffix", ["png", "TIF", "dng"])
def test_a_written_file_remembers_everything(mosaic, tmp_path, suffix):
    frame = rawlight.read(
        dng(tmp_path / "a.dng", mosaic, BAYER[3], UNEQUAL, orientation=6, iso=200)
    )
    frame = replace(frame, history=("made up",), camera="Café")
    rawlight.write(frame, tmp_path / f"b.{suffix}")
    again = rawlight.read(tmp_path / f"b.{suffix}")
    assert (again.mosaic_dn == mosaic).all()
    for key in ("cfa", "black_dn", "white_dn", "iso", "orientation", "camera", "history"):
        assert getattr(again, key) == getattr(frame, key), key
    np.testing.assert_allclose(rawlight.develop(again), rawlight.develop(frame), atol=0.1)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_tiff_is_read_as_it_is_stored(mosaic, tmp_path, orientation, compression):
    tags = [(274, "H", 1, orientation, True)]
    tifffile.imwrite(tmp_path / "a.tif", mosaic, extratags=tags, compression=compression)
    frame = rawlight.read(tmp_path / "a.tif")
    assert (frame.mosaic_dn.tolist(), frame.orientation) == (mosaic.tolist(), orientation)


def test_other_programs_pictures(mosaic, tmp_path):
    tifffile.imwrite(tmp_path / "big_endian.tiff", mosaic, byteorder=">")
    PIL.Image.fromarray(mosaic).save(tmp_path / "packed.tif", compression="tiff_lzw")
    png(tmp_path / "plain.PNG", mosaic)
    for file in tmp_path.iterdir():
        assert (rawlight.read(file).mosaic_dn == mosaic).all()


@pytest.mark.parametrize("axis", [0, -1])
def test_packed_planes_keep_their_layout(cli, tmp_path, axis):
    planes = np.moveaxis(
        np.array([600, 700, 800, 900], "f4")[:, None, None] * np.ones((4, 5, 6), "f4"), 0, axis
    )
    np.save(tmp_path / "a.npy", planes)
    assert rawlight.read(tmp_path / "a.npy").mosaic_dn[:2, :2].tolist() == [[600, 700], [900, 800]]
    cli("darken", tmp_path / "a.npy", tmp_path / "b.npy", "--factor", 1, "--sensor", "generic")
    again = np.load(tmp_path / "b.npy")
    assert (again.dtype, again.tolist()) == (planes.dtype, planes.tolist())


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.JPG", photo, "rawlight unprocess"),
        ("a.png", photo, "not 16-bit monochrome"),
        ("a.nef", lambda path: write(path, bytes(5000)), "no RAW file"),
        ("a.dng", lambda path: write(path, b""), "cut short"),
        ("a.dng", lambda path: dng(path, np.ones(SHAPE, "f4")), "floating-point"),
        ("a.dng", lambda path: dng(path, np.ones(SHAPE, "u2"), QUAD), "cannot read its colour"),
        ("a.png", lambda path: write(path, b"\x89PNG"), "cut short"),
        ("a.npy", lambda path: np.save(path, np.full((4, 3, 3), 0.5)), "not normalised"),
        ("a.npy", lambda path: np.save(path, np.full((3, 3), np.nan)), "from nan"),
        ("a.npy", lambda path: np.save(path, np.ones((3, 9, 9))), r"shape \(3, 9, 9\)"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), "not a .npy of numbers"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.ones((2, 9, 9), "u2")), "several frames"),
    ],
)
def test_what_is_no_mosaic_says_what_to_do(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(InputError, match=message):
        rawlight.read(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "compression", "message"),
    [
        (3, 1, "every colour at each pixel"),
        (3, 52546, "every colour at each pixel"),
        (1, 52546, "compressed with JPEG XL"),
        (1, 8, "compressed with Deflate"),
        (1, 5, "compressed with LZW"),
        (1, 60_000, "compressed with method 60000"),
    ],
)
def test_a_dng_that_cannot_be_read_is_not_called_cut_short(tmp_path, samples, compression, message):
    with tifffile.TiffFile(dng(tmp_path / "a.dng", np.ones(SHAPE, "u2")), mode="r+b") as file:
        for code, value in {259: compression, 277: samples}.items():
            file.pages.first.tags[code].overwrite(value)
    with pytest.raises(InputError, match=message):
        rawlight.read(tmp_path / "a.dng")
