import json

import pytest

import widerperson
from tests.builders import ROOT, counted, python, release, write


@pytest.fixture
def files(tmp_path):
    """Two people, of whom one is found; and an image with no detection file."""
    truth = release(tmp_path / "truth", {"1": [(1, 0, 0, 30, 70)], "2": [(1, 0, 0, 30, 70)]})
    return truth, write(tmp_path / "found" / "1.txt", counted([(0, 0, 30, 70, 0.9)])).parent


def test_json_is_the_only_output_and_equals_the_library_call(cli, files):
    done = cli("eval", *files, "--json")
    result = json.loads(done.out)
    assert result == widerperson.evaluate(*files).to_dict()
    assert (result["format_version"], result["images"], result["missing_images"]) == (1, 2, 1)
    assert result["subsets"]["easy"]["mr_percent"] is None
    assert result["subsets"]["hard"]["mr_percent"] == pytest.approx(50)
    assert "1 of 2 images are not in" in done.err


def test_the_table_names_the_protocol(cli, files):
    out = cli("eval", *files, "--protocol", "citypersons").out
    assert out.startswith("found on truth val: citypersons protocol, 2 images")
    assert "reasonable 2 50.00 50.00 50.00" in " ".join(out.split())


def test_no_detections_scores_100_with_a_hint(cli, files, tmp_path):
    done = cli("eval", files[0], write(tmp_path / "none.json", "[]"), "--json")
    assert json.loads(done.out)["subsets"]["hard"]["mr_percent"] == 100
    assert "no detections" in done.err


@pytest.mark.parametrize(
    ("extra", "message"),
    [(["--protocol", "voc"], "No protocol is named"), (["--split", "[red]"], "no '[red]' split")],
)
def test_bad_input_is_one_message(cli, files, extra, message):
    done = cli("eval", *files, *extra)
    assert (done.code, done.out, done.err.count("Error: ")) == (1, "", 1)
    assert message in done.err.splitlines()[-1]


def test_an_unlabelled_split_cannot_be_scored(cli, scenes, files):
    assert "no annotations" in cli("eval", scenes, files[1], "--split", "test").err


def test_scoring_and_help_load_no_torch(files):
    for arguments in ([ROOT / "tools/evaluate.py", *files], [ROOT / "tools/train.py", "--help"]):
        done = python("-X", "importtime", *arguments)
        assert done.returncode == 0
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "widerperson.cli" in imported
        assert not imported & {"torch", "mmengine", "mmcv", "cv2", "matplotlib", "scipy"}
