import h5py
import numpy as np
import pytest

from tests.builders import box, coco, photo, release, write
from widerperson import InputError, read_annotations
from widerperson import write as write_as
from widerperson.data import Role

ROWS = {"000041": [(1, 10, 20, 50, 120), (2, 5, 5, 5, 40)], "000042": [(5, 0, 0, 64, 48)]}


@pytest.fixture
def root(tmp_path):
    return release(tmp_path / "WiderPerson", ROWS)


def test_boxes_and_classes_are_as_the_files_give_them(root):
    truth = read_annotations(root)
    assert [image.id for image in truth.images] == ["000041", "000042"]
    assert truth.boxes_xyxy.tolist() == [[10, 20, 50, 120], [5, 5, 5, 40], [0, 0, 64, 48]]
    assert truth.class_ids.tolist() == [1, 2, 5]
    assert truth.roles.tolist() == [Role.PERSON, Role.IGNORE, Role.IGNORE]
    assert truth.image_index.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Annotations/000041.jpg.txt", "2\r\n1 10 20 50 120\r\n2 5 5 5 40\r\n"),
        ("Annotations/000041.jpg.txt", "\ufeff2\n1 10 20 50 120\n2 5 5 5 40"),
        ("Annotations/000041.jpg.txt", "\n2\n\n1\t10\t20\t50\t120 \n\n2, 5, 5, 5, 40\n\n"),
        ("Annotations/000041.jpg.txt", "2,,,,\n1.0,1e1,20.00,50,120\n2,5,5,5,40\n"),
        ("Annotations/.DS_Store", "\0"),
        ("Annotations/._000041.jpg.txt", "\0"),
        ("val.txt", "\ufeff000041\r\n\r\n000042"),
        ("val.txt", "41\n42\n"),
        ("val.txt", "Images/000041.JPG\n000042.jpg\n"),
    ],
)
def test_untidy_files_read_as_clean_ones(root, name, text):
    clean = read_annotations(root).sha256()
    write(root / name, text)
    assert read_annotations(root).sha256() == clean


def test_a_folder_on_top_and_the_id_list_itself_both_open(root):
    hashes = {read_annotations(path).sha256() for path in (root, root.parent, root / "val.txt")}
    assert len(hashes) == 1


def test_an_upper_case_suffix_is_found(root):
    path = photo(root / "Images" / "000041.JPG")
    truth = read_annotations(root)
    assert truth.image_path(truth.images[0]) == path


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2\n1 10 20 50 120\n", "line 1: the count line says 2 boxes, but 1 rows"),
        ("1 10 20 50 120\n", "line 1: expected the number of boxes"),
        ("1\n\n1 10 20 50\n", "line 3: expected 5 numbers"),
        ("1\n1 10 x 50 120\n", "line 2: expected 5 numbers"),
        ("1\n1 10,5 20 50 120\n", "Decimals take a point"),
        ("1\n1 10 nan 50 120\n", "line 2: .* NaN"),
        ("1\n1 100 200 41 100\n", "line 2: .* looks like xywh"),
        ("1\n0 10 20 50 120\n", "line 2: the class is 0"),
        ("", "is empty"),
        ("0\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(root, content, message):
    write(root / "Annotations" / "000041.jpg.txt", content)
    with pytest.raises(InputError, match=f"000041.jpg.txt.*{message}"):
        read_annotations(root)


@pytest.mark.parametrize(
    ("ids", "message"),
    [("41\n000041\n", "several images have the id 41"), ("7\n", "no file for 7"), ("", "no")],
)
def test_a_bad_id_list_is_refused(root, ids, message):
    write(root / "val.txt", ids)
    with pytest.raises(InputError, match=message):
        read_annotations(root)


def test_too_many_boxes_in_one_image_are_refused(root):
    write(root / "Annotations" / "000041.jpg.txt", "10001\n" + "1 0 0 1 1\n" * 10_001)
    with pytest.raises(InputError, match=r"image 000041: .*limit is 10,000"):
        read_annotations(root)


def test_only_the_test_split_may_be_unlabelled(root):
    write(root / "test.txt", "000007\n")
    assert not read_annotations(root, "test").labelled


def test_a_missing_split_lists_those_present(root):
    with pytest.raises(InputError, match="no 'train' split, only val"):
        read_annotations(root, "train")


def write_mat(root, rows_by_id):
    path = write(root / "Evaluation" / "widerperson_val_info.mat", "")
    cells = {"file_list": [list(map(ord, name)) for name in rows_by_id]}
    cells |= {f"{name}_gt_list": list(rows_by_id.values()) for name in ("easy", "medium", "hard")}
    with h5py.File(path, "w") as mat:
        for variable, values in cells.items():
            stored = [mat.create_dataset(None, data=value or [0, 1]) for value in values]
            for at, (value, cell) in enumerate(zip(values, stored, strict=True)):
                mat[f"#refs#/{variable}{at}"] = cell
                if not value:
                    cell.attrs["MATLAB_empty"] = 1
            mat.create_dataset(variable, data=[[c.ref for c in stored]], dtype=h5py.ref_dtype)


def test_target_lists_join_by_id_and_count_rows_that_are_lacking(root):
    write_mat(root, {"000042": [], "000041": [2, 9]})
    easy = read_annotations(root).target_lists["easy"]
    assert (easy.is_target.tolist(), easy.count) == ([False, True, False], 2)


def test_target_lists_that_are_damaged_or_for_other_images_are_refused(root):
    write_mat(root, {"000041": [1]})
    with pytest.raises(InputError, match="no targets for 000042"):
        read_annotations(root)
    write(root / "Evaluation" / "widerperson_val_info.mat", "junk")
    with pytest.raises(InputError, match="MATLAB 7"):
        read_annotations(root)


def test_writing_gives_back_the_same_bytes(root, tmp_path):
    write_as(read_annotations(root), tmp_path / "copy", "widerperson")
    for path in root.rglob("*.txt"):
        assert (tmp_path / "copy" / path.relative_to(root)).read_text() == path.read_text()


def test_coco_people_and_ignore_flags_become_classes(tmp_path):
    file = coco(tmp_path / "val.json", [box(1, 2, 3, 4), box(1, 2, 3, 4, iscrowd=1)])
    write_as(read_annotations(file), tmp_path / "out", "widerperson")
    truth = read_annotations(tmp_path / "out")
    assert truth.class_ids.tolist() == [1, 4]
    np.testing.assert_array_equal(truth.boxes_xyxy[0], [1, 2, 4, 6])
