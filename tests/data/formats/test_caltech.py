import shutil
from math import inf

import pytest

from tests.builders import photo, release, seq_video, vbb, write
from widerperson import InputError, read_annotations, read_detections
from widerperson.data import Role
from widerperson.data.images import read_rgb

BOX = (100, 100, 41, 100)
HEADER = "% bbGt version=3\n"


@pytest.fixture
def root(tmp_path):
    labels = ("person", "person?", "people", "person-fa")
    objects = {29: [(label, BOX) for label in labels], 59: [("person", BOX, (100, 100, 41, 25))]}
    vbb(tmp_path / "data" / "annotations" / "set06" / "V000.vbb", objects)
    vbb(tmp_path / "data" / "annotations" / "set00" / "V001.vbb", {2: [("person", BOX)]}, frames=7)
    return tmp_path / "data"


class TestVbb:
    def test_the_default_is_every_30th_frame_of_the_test_sets(self, root, caplog):
        truth = read_annotations(root)
        assert [image.id for image in truth.images] == ["set06_V000_I00029", "set06_V000_I00059"]
        assert truth.roles[:4].tolist() == [Role.PERSON, Role.IGNORE, Role.IGNORE, Role.BACKGROUND]
        assert truth.visibility[[0, 4]].tolist() == [inf, 0.25]
        assert "has 2 test images, and Caltech has 4,024" in caplog.text

    def test_training_is_every_third_frame(self, root):
        ids = [image.id for image in read_annotations(root, "train").images]
        assert ids == ["set00_V001_I00002", "set00_V001_I00005"]

    @pytest.mark.parametrize(
        "inner", ["..", "annotations", "annotations/set06", "annotations/set06/V000.vbb"]
    )
    def test_any_level_of_the_release_can_be_given(self, root, inner):
        assert read_annotations(root / inner).sha256() == read_annotations(root).sha256()

    @pytest.mark.parametrize("folder", ["", "videos"])
    def test_frames_come_from_the_videos(self, root, folder):
        seq_video(root / folder / "set06" / "V000.seq", 60, (16, 8))
        truth = read_annotations(root)
        assert read_rgb(truth.image_path(truth.images[1]))[0, 0, 0] == 59

    def test_extracted_frames_are_found_too(self, root, tmp_path):
        for folder, images in ((tmp_path / "pixels", tmp_path / "pixels"), (root / "images", None)):
            picture = photo(folder / "set06_V000_I00029.png")
            truth = read_annotations(root, images=images)
            assert truth.image_path(truth.images[0]) == picture

    def test_faults_name_their_cause(self, root, tmp_path):
        with pytest.raises(InputError, match="no 'val' split, only train, test"):
            read_annotations(root, "val")
        file = root / "annotations" / "set06" / "V000.vbb"
        with pytest.raises(InputError, match="needs its released name"):
            read_annotations(shutil.copy(file, tmp_path / "mine.vbb"))
        with pytest.raises(InputError, match="frame 29: the label 'car'"):
            read_annotations(vbb(file, {29: [("car", BOX)]}))
        with pytest.raises(InputError, match=r"V000\.vbb: is damaged"):
            read_annotations(write(file, file.read_bytes()[:200]))


class TestText:
    @pytest.fixture
    def read(self, tmp_path):
        return lambda text, name="set06_V000_I00029.txt": read_annotations(
            write(tmp_path / "anno_test_1xnew" / name, text).parent
        )

    def test_values_are_rounded_as_matlab_reads_integers(self, read):
        truth = read(f"{HEADER}person -2.5 2.5 20.4 49.5 0 0 0 0 0 0 0")
        assert (truth.format, truth.boxes_xyxy.tolist()) == ("caltech-text", [[-3, 3, 17, 53]])

    def test_visibility_follows_the_toolbox(self, read):
        parts = ["0 9 9 5 5", "1 0 0 0 0", "1 9 9 20 50", "1 9 9 20 10"]
        truth = read(HEADER + "".join(f"person 9 9 20 50 {part} 0 0\n" for part in parts))
        assert truth.visibility.tolist() == [1, 1, 0, 0.2]

    def test_the_label_and_the_flag_both_ignore_in_an_untidy_file(self, read):
        rows = "ignore\t9 9 20 50 0 0 0 0 0 0 0\r\n\r\nperson,9,9,20,50,0,0,0,0,0,1,0"
        truth = read(f"\ufeff{HEADER}{rows}", "set06_V000_I00029.jpg.txt")
        assert truth.roles.tolist() == [Role.IGNORE] * 2

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("person 9 9 20 50 0 0 0 0 0 0 0", "begin with the line % bbGt version=3"),
            (f"{HEADER}person 9 9 20 50", "line 2: expected 11 numbers"),
            (f"{HEADER}car 9 9 20 50 0 0 0 0 0 0 0", "line 2: the label 'car'"),
            (f"{HEADER}person 9 9 20 50 0 0 0 nan 0 0 0", "line 2: holds NaN"),
            (f"{HEADER}person 9 9 20 50 0 0 0 0 0 0 30", "line 2: the angle is 30"),
        ],
    )
    def test_a_bad_file_names_the_cause(self, read, text, message):
        with pytest.raises(InputError, match=message):
            read(text)

    def test_two_files_for_one_frame_are_refused(self, read):
        read(HEADER)
        with pytest.raises(InputError, match="another file is for the same frames"):
            read(HEADER, "set06_V000_I00029.jpg.txt")

    def test_text_beside_the_sets_is_a_second_truth_and_detections_are_none(self, root):
        write(root / "found" / "set06_V000_I00029.txt", "0\n")
        assert read_annotations(root).format == "caltech"
        write(root / "annotations" / "set06_V000_I00029.txt", HEADER)
        with pytest.raises(InputError, match="several sets"):
            read_annotations(root)
        assert read_annotations(root, prefer_new_annotations=True).format == "caltech-text"

    def test_old_and_new_annotations_in_one_folder_are_never_chosen_between(self, root):
        write(root / "new" / "set06_V000_I00029.txt", HEADER)
        with pytest.raises(InputError, match="several sets of test annotations"):
            read_annotations(root)
        assert read_annotations(root / "new").format == "caltech-text"
        assert read_annotations(root, "train").format == "caltech"


class TestResults:
    @pytest.fixture
    def read(self, root, tmp_path):
        def by_image(files, zipped=False):
            folder = tmp_path / "res"
            for name, text in files.items():
                write(folder / name, text)
            path = shutil.make_archive(folder, "zip", folder) if zipped else folder
            found = read_detections(path, read_annotations(root)).by_image()
            return {name[-2:]: rows.tolist() for name, rows in found.items()}

        return by_image

    @pytest.mark.parametrize("zipped", [False, True])
    @pytest.mark.parametrize(
        "files",
        [
            {"set06/V000.txt": "30 1 2 3 4 0.5\n"},
            {"ACF/set06/V000.TXT": "\ufeff3.0e1,1,2,3,4,.5\r\n\r\n", "ACF/notes.txt": "mine"},
            {"set06/V000/I00029.txt": "1 2 3 4 0.5", "set06/V000/I00059.txt": ""},
        ],
    )
    def test_frame_30_is_image_29_and_a_video_covers_its_frames(self, read, files, zipped):
        assert read(files, zipped) == {"29": [[1, 2, 4, 6, 0.5]], "59": []}

    def test_other_frames_and_sets_are_counted_and_left_out(self, read, caplog):
        files = {"set06/V000.txt": "30 1 2 3 4 1\n31 1 2 3 4 1", "set00/V001.txt": "30 1 2 3 4 1"}
        assert sum(map(len, read(files).values())) == 1
        assert "left out 2 detections" in caplog.text

    @pytest.mark.parametrize(
        ("files", "message"),
        [
            ({"set06/V000.txt": "29 1 2 3 4 1"}, "frames count from 1"),
            ({"set01/V000.txt": "30 1 2 3 4 1"}, "another split"),
            ({"set06/V000.txt": "\n0 1 2 3 4 1"}, "line 2: the frame is 0"),
            ({"set06/V000.txt": "29.5 1 2 3 4 1"}, "the frame is 29.5"),
            ({"set06/V000.txt": "30 1 2 -3 4 1"}, "negative size"),
            ({"set06/V000.txt": "30 1 2 3 4 nan"}, "the score nan"),
            ({"set06/V000.txt": "1 2 3 4 1"}, r"6 numbers \(frame x y w h score\)"),
            ({"a/set06/V000.txt": "", "b/set06/V000.txt": ""}, "the folder of one detector"),
            ({"set06/V000.txt": "", "set06/V000/I00029.txt": ""}, "has both"),
        ],
    )
    def test_bad_results_name_the_cause(self, read, files, message):
        with pytest.raises(InputError, match=message):
            read(files)

    def test_one_sets_folder_can_be_given(self, tmp_path):
        found = read_detections(write(tmp_path / "set06" / "V001.txt", "30 1 2 3 4 1").parent)
        assert found.image_ids == ("set06_V001_I00029",)

    def test_they_are_refused_for_another_dataset(self, tmp_path):
        truth = read_annotations(release(tmp_path / "other", {"1": []}))
        found = write(tmp_path / "res" / "set06" / "V000.txt", "30 1 2 3 4 1").parents[1]
        with pytest.raises(InputError, match="has no Caltech frames"):
            read_detections(found, truth)
