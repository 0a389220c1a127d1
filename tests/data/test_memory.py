"""The stated limits on files hold only if memory stays a small multiple of their size."""

import tracemalloc

import pytest

from tests.builders import box, counted, write
from widerperson import InputError, read_annotations, read_detections
from widerperson.data import limits

ROWS = 5000


def peak_bytes(path):
    tracemalloc.start()
    try:
        assert len(read_detections(path).scores) == ROWS
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_coco_results_take_under_three_times_their_size(tmp_path):
    rows = [
        box(100.25, 200.25, 30.25, 70.25, image_id=at // 100, score=0.12345) for at in range(ROWS)
    ]
    file = write(tmp_path / "found.json", rows)
    assert peak_bytes(file) < 3 * file.stat().st_size


def test_a_videos_results_take_under_eight_times_their_size_and_keep_their_lines(tmp_path):
    text = "30 100.25 200.25 30.25 70.25 0.12345\n" * ROWS
    file = write(tmp_path / "set06" / "V000.txt", text)
    assert peak_bytes(tmp_path) < 8 * len(text)
    write(file, f"{text}\n30 1 2 3")
    with pytest.raises(InputError, match="line 5002"):
        read_detections(tmp_path)


def test_too_many_detections_are_refused_in_any_format(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DETECTIONS", 2)
    for name in "123":
        write(tmp_path / "found" / f"{name}.txt", counted([(1, 2, 3, 4, 0.5)]))
    write(tmp_path / "found" / "4.txt", "is never reached")
    for path in (tmp_path / "found", write(tmp_path / "a.json", [box(1, 2, 3, 4, score=1)] * 3)):
        with pytest.raises(InputError, match="over 2 detections"):
            read_detections(path)


def test_only_a_list_may_be_past_the_limit_for_json_that_is_parsed_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_BYTES", 10)
    rows = [box(1, 2, 3, 4, score=1)]
    assert len(read_detections(write(tmp_path / "a.json", rows)).scores) == 1
    for read in (read_detections, read_annotations):
        with pytest.raises(InputError, match="past the limit"):
            read(write(tmp_path / "b.json", dict(images=[dict(id=1)], annotations=rows)))
