"""`detect` on a video."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from tests.builders import photo, write
from widerperson import read_detections
from widerperson.data.images import read_rgb
from widerperson.data.images.video import Frame, Video, video_writer
from widerperson.experiments import Detector, detect
from widerperson.experiments.detection import videos
from widerperson.report.pictures import drawn


@pytest.fixture
def clip(scenes, tmp_path):
    def made(name="clip.mp4", seconds=(0, 0.1, 0.5)):
        rgb = read_rgb(scenes / "Images" / "val_0000.jpg")
        (file := tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        with video_writer(file, Fraction(10)) as add:
            for at, time in enumerate(seconds):
                add(Frame(np.roll(rgb, 30 * at, axis=1), time))
        return file

    return made


@pytest.fixture
def final(trained):
    return trained.folder / "final.pth"


def test_each_frame_has_its_boxes_and_keeps_its_time(cli, final, clip, tmp_path):
    photo(clip().with_name("still.jpg"))
    assert cli("detect", final, tmp_path / "in", "--out", tmp_path / "out").code == 0
    frames = list(Video.at(tmp_path / "in" / "clip.mp4").frames())
    found = read_detections(tmp_path / "out" / "videos" / "clip.txt").by_image().values()
    for rows, wanted in zip(found, Detector(final)([each.rgb for each in frames]), strict=True):
        np.testing.assert_allclose(rows, wanted, atol=1e-5)
    annotated = list(Video.at(tmp_path / "out" / "videos" / "clip.mp4").frames())
    assert [each.seconds for each in annotated] == pytest.approx([0, 0.1, 0.5])
    assert read_detections(tmp_path / "out" / "detections.json").image_ids == ("still.jpg",)


def test_a_second_video_leaves_the_first_alone(cli, final, clip, tmp_path):
    for name in ("a.mp4", "b.mp4"):
        assert cli("detect", final, clip(name), "--out", tmp_path / "out").code == 0
    assert len(list((tmp_path / "out" / "videos").iterdir())) == 4
    assert "--overwrite" in cli("detect", final, clip("a.mp4"), "--out", tmp_path / "out").err


def test_overwriting_photos_and_videos_leaves_the_other_kind(cli, final, clip, tmp_path):
    out, video = tmp_path / "out", clip("cam.mp4").rename(tmp_path / "cam.3gp")
    for source in (video, photo(tmp_path / "a.jpg"), photo(tmp_path / "b.jpg"), video):
        assert cli("detect", final, source, "--out", out, "--overwrite").code == 0
        assert (out / "videos" / "cam.3gp.txt").exists()
    kept = sorted(path.name for path in out.rglob("[!.]*.*"))
    assert kept == ["b.jpg", "cam.3gp.mp4", "cam.3gp.txt", "detections.json"]


def test_memory_does_not_grow_with_the_length(final, clip, tmp_path):
    peaks = []
    for frames in (4, 30):
        file = clip(f"{frames}.mp4", np.arange(frames) / 10)
        tracemalloc.start()
        detect(final, file, tmp_path / f"out{frames}", input_size=64)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 5 * 384 * 512 * 3


def test_a_finished_video_is_not_done_again_after_a_stop(cli, final, clip, tmp_path, monkeypatch):
    first, seen = clip("a.mp4"), []
    clip("b.mp4")

    def draw(*arguments):
        seen.append(1)
        if len(seen) == 4:
            raise KeyboardInterrupt
        return drawn(*arguments)

    monkeypatch.setattr(videos, "drawn", draw)
    codes = [cli("detect", final, first.parent, "--out", tmp_path / "out").code for _ in range(2)]
    assert (codes[1], len(seen)) == (0, 7)
    assert len(list((tmp_path / "out" / "videos").iterdir())) == 4


@pytest.mark.parametrize("content", ["junk", "ffconcat version 1.0\nfile clip.mp4\n"])
def test_what_is_no_video_is_refused(cli, final, clip, tmp_path, content):
    done = cli("detect", final, write(clip().with_name("a.mp4"), content), "--out", tmp_path / "o")
    assert "a.mp4: cannot be read as a video" in done.err


def test_in_a_crowd_no_label_covers_a_better_one():
    rows = np.array([[20, 30, 50, 110, 0.9], [26, 32, 56, 112, 0.6]])
    black = np.zeros((120, 120, 3), np.uint8)
    alone, both = (np.asarray(drawn(black, each, 0.5)) for each in (rows[:1], rows))
    assert alone[:30].any()
    assert np.array_equal(alone[:30], both[:30])
