import zipfile

import numpy as np
import pytest

from tests.builders import random_boxes, write
from widerperson import Detections, InputError, read_detections
from widerperson import write as write_as
from widerperson.data import limits

CLEAN = "2\n1 2 3.5 4 0.9\n5 6 7 8 0.25\n"
ROWS = [[1, 2, 3.5, 4, 0.9], [5, 6, 7, 8, 0.25]]


@pytest.fixture(params=["folder", "zip"])
def submission(request, tmp_path):
    def build(files):
        if request.param == "folder":
            for name, content in files.items():
                write(tmp_path / name, content)
            return tmp_path
        with zipfile.ZipFile(tmp_path / "found.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return tmp_path / "found.zip"

    return build


@pytest.mark.parametrize(
    "files",
    [
        {"000041.txt": CLEAN},
        {"000041.TXT": "\ufeff2\r\n\r\n1,2,3.5,4,0.9\r\n5\t6\t7\t8\t2.5e-1"},
        {"top/000041.txt": CLEAN, "top/.DS_Store": b"\xff", "__MACOSX/top/._000041.txt": b"\xff"},
    ],
)
def test_untidy_submissions_read_as_clean_ones(submission, files):
    found = read_detections(submission(files)).by_image()
    assert {name: rows.tolist() for name, rows in found.items()} == {"000041": ROWS}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.md": "x"}, "holds no detection files"),
        ({"1.txt": "3\n1 2 3 4 0.9\n"}, r"1.txt, line 1: the count line says 3"),
        ({"1.txt": "1\n1 2 3 4 nan\n"}, r"1.txt, line 2: the score nan"),
        ({"1.txt": "1\n1 2 inf 4 1\n"}, r"1.txt, line 2: .* infinity"),
        ({"1.txt": "1\n100 200 41 100 1\n"}, r"1.txt, line 2: .* looks like xywh"),
        ({"1.txt": "1\n0 1 2 3 4 0.9\n"}, r"expected 5 numbers \(x1 y1 x2 y2 score\)"),
        ({"41.txt": CLEAN, "000041.jpg.txt": CLEAN}, "for the same image"),
        ({"a/1.txt": CLEAN, "b/2.txt": CLEAN}, "several folders"),
    ],
)
def test_a_bad_submission_names_the_cause(submission, files, message):
    with pytest.raises(InputError, match=message):
        read_detections(submission(files))


def test_an_oversized_file_is_refused(submission):
    path = submission({"1.txt": " " * (limits.MAX_TEXT_BYTES + 1)})
    with pytest.raises(InputError, match="past the limit of 32 MiB"):
        read_detections(path)


def test_a_zip_that_is_cut_short_or_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "found.zip"
    write_as(Detections.from_images({"1": ROWS * 1000}), path, "widerperson")
    monkeypatch.setattr(limits, "MAX_ARCHIVE_BYTES", 5000)
    with pytest.raises(InputError, match=r"unpacked: .* past the limit"):
        read_detections(path)
    write(path, path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be read as a zip"):
        read_detections(path)


@pytest.mark.parametrize("name", ["found", "found.zip"])
def test_writing_loses_no_digit_and_no_empty_image(tmp_path, name):
    rng = np.random.default_rng(0)
    rows = np.column_stack([random_boxes(rng, 20), rng.random(20)])
    write_as(Detections.from_images({"000001": rows, "000002": []}), tmp_path / name, "widerperson")
    found = read_detections(tmp_path / name).by_image()
    np.testing.assert_array_equal(found["000001"], rows)
    assert found["000002"].shape == (0, 5)


def test_writing_never_replaces_a_folder_of_files(tmp_path):
    kept = write(tmp_path / "found" / "notes.txt", "mine")
    with pytest.raises(InputError, match="not empty"):
        write_as(Detections.from_images({"1": ROWS}), kept.parent, "widerperson")
    assert kept.read_text() == "mine"


@pytest.mark.parametrize(
    "rows", [[[1, 2, 3, 4]], [[1], [1, 2]], [[1, 2, 3, 4, np.nan]], [[9, 9, 3, 4, 1]]]
)
def test_arrays_from_python_are_checked_as_files_are(rows):
    with pytest.raises(InputError, match="image 7"):
        Detections.from_images({7: rows})
