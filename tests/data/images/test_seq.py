import pytest

from tests.builders import seq_video, write
from widerperson import InputError
from widerperson.data.images import checked_size_wh, read_rgb
from widerperson.data.images.seq import frame_count


@pytest.mark.parametrize("trailer_bytes", [8, 16])
def test_any_frame_can_be_read_with_either_trailer(tmp_path, trailer_bytes):
    video = seq_video(tmp_path / "V000.seq", 12, (16, 8), trailer_bytes)
    assert frame_count(video) == 12
    assert [read_rgb(video / f"I{n:05d}.jpg")[0, 0, 0] for n in (11, 0, 7)] == [11, 0, 7]


def test_a_cut_video_keeps_its_whole_frames_and_says_so_of_the_rest(tmp_path):
    video = seq_video(tmp_path / "V000.seq", 3, (16, 8))
    assert frame_count(video) == 3
    write(video, video.read_bytes()[:-20])
    assert checked_size_wh(video / "I00001.jpg") == (16, 8)
    with pytest.raises(InputError, match="has no frame 2, only 2 whole frames"):
        read_rgb(video / "I00002.jpg")


def test_other_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a Norpix"):
        frame_count(write(tmp_path / "a.seq", bytes(2000)))
    with pytest.raises(InputError, match="format 100; only JPEG"):
        frame_count(seq_video(tmp_path / "b.seq", 1, kind=100))


def test_a_real_video(reference):
    video = reference / "caltech" / "peds30.seq"
    assert frame_count(video) == 30
    assert read_rgb(video / "I00029.jpg").shape == (480, 640, 3)
