"""A video's frames are those that a player shows."""

from fractions import Fraction

import av
import numpy as np
import PIL.Image
import pytest

from tests.builders import photo, write
from widerperson import InputError
from widerperson.data.images.video import Video, is_video

STORED = np.zeros((32, 64, 3), np.uint8)
STORED[:16, :16], STORED[16:, :16] = (255, 0, 0), (0, 0, 255)


def encode(file, frames=(STORED,) * 3, codec="libx264", kind=None, prepare=None, **options):
    with av.open(file, "w", format=kind, options=options) as container:
        height, width = frames[0].shape[:2]
        stream = container.add_stream(codec, 10, width=width, height=height, gop_size=5)
        if prepare:
            prepare(stream)
        for values in frames:
            layout = "rgb24" if values.ndim == 3 else "gray16le"
            container.mux(stream.encode(av.VideoFrame.from_ndarray(values, format=layout)))
        container.mux(stream.encode(None))
    return file


def shown(file, levels=None):
    return [frame.rgb for frame in Video.at(file).frames(levels)]


def assert_alike(found, wanted):
    assert found.shape == wanted.shape
    assert np.abs(found.astype(int) - wanted).mean() < 6


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_all_eight_display_matrices_are_followed(tmp_path, turns, is_mirrored):
    def turn(stream):
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)

    wanted = np.rot90(STORED, turns)[:, :: -1 if is_mirrored else 1]
    assert_alike(shown(encode(tmp_path / "a.mov", prepare=turn))[-1], wanted)


@pytest.mark.parametrize("turns", [0, 1])
def test_wide_pixels_are_made_square(tmp_path, turns):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns)

    file = encode(tmp_path / "a.mp4", [STORED[:, ::2].copy()], prepare=widen)
    assert_alike(shown(file)[0], np.rot90(STORED, turns))


def test_frames_of_other_sizes_are_fitted_into_the_first(tmp_path):
    parts = [STORED, STORED.repeat(2, 0).repeat(2, 1), STORED[:, :32].copy()]
    joined = b"".join(encode(tmp_path / "a.h264", [each] * 2).read_bytes() for each in parts)
    wanted = [STORED] * 4 + [np.roll(STORED, 16, axis=1)] * 2
    for found, frame in zip(shown(write(tmp_path / "a.h264", joined)), wanted, strict=True):
        assert_alike(found, frame)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((f"a.{suffix}", None) for suffix in ("ts", "m2ts", "3gp", "flv", "asf", "h264")),
        ("download", "mp4"),
        ("a.dat", "matroska"),
    ],
)
def test_a_video_is_known_by_its_content(tmp_path, name, kind, caplog):
    assert is_video(file := encode(tmp_path / name, kind=kind))
    assert (len(shown(file)), Video.at(file).rate, caplog.text) == (3, 10, "")


def test_stills_text_and_playlists_are_no_videos(tmp_path):
    still, moving = PIL.Image.fromarray(STORED), tmp_path / "moving.gif"
    still.save(tmp_path / "still.gif")
    still.save(moving, save_all=True, append_images=[still.rotate(180)])
    photo(tmp_path / "a.jpg").rename(tmp_path / "download")
    write(tmp_path / "code.ts", "let a = 1")
    write(tmp_path / "list.txt", "ffconcat version 1.0\nfile moving.gif\n")
    assert list(filter(is_video, tmp_path.iterdir())) == [moving]


@pytest.mark.parametrize("damage", ["cut", "hole"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_frames_before_and_after_damage_are_read_with_a_warning(tmp_path, suffix, damage, caplog):
    frames = [np.full((32, 64, 3), 8 * at, np.uint8) for at in range(30)]
    options = dict(mp4=dict(movflags="faststart"), mkv=dict(cluster_time_limit="300"))
    file = encode(tmp_path / f"a.{suffix}", frames, **options.get(suffix, {}))
    assert (len(shown(file)), caplog.text) == (30, "")
    with av.open(file) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    content = bytearray(file.read_bytes())
    if damage == "cut":
        del content[starts[22] :]
    else:
        content[starts[11] + 9 : starts[14]] = bytes(starts[14] - starts[11] - 9)
    found = shown(write(file, bytes(content)))
    assert 20 <= len(found) < 30
    assert "is damaged or cut short" in caplog.text
    assert (found[-1].mean() > 228) == (damage == "hole")


def test_a_title_that_is_not_utf_8_does_not_matter(tmp_path):
    file = encode(tmp_path / "a.avi", prepare=lambda s: s.container.metadata.update(title="Zurich"))
    assert len(shown(write(file, file.read_bytes().replace(b"Zurich", b"Z\xfcrich")))) == 3


def test_a_thermal_video_needs_its_levels(tmp_path):
    ramp = np.arange(256).reshape(16, 16)
    frames = [(29_000 + 6 * ramp).astype(np.uint16)]
    file = encode(
        tmp_path / "a.mkv", frames, "ffv1", None, lambda s: setattr(s, "pix_fmt", "gray16le")
    )
    with pytest.raises(InputError, match=r"a\.mkv: .* --pixel-levels 29000,30530 "):
        shown(file)
    np.testing.assert_allclose(shown(file, (29_000, 30_530))[0][..., 0], ramp, atol=1)
