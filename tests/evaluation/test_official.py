"""Parity with the official MATLAB and Python evaluators, on real annotations."""

import json
import shutil

import pytest

from widerperson import evaluate, read_annotations, read_detections
from widerperson import write as write_as


def assert_official(subsets, official):
    assert subsets.keys() == official.keys()
    for name, figures in official.items():
        for key, value in figures.items():
            assert subsets[name][key] == pytest.approx(value, abs=1e-4), (name, key)


@pytest.fixture
def found(reference):
    return reference / "widerperson" / "pred_synthetic"


def test_widerperson_with_the_mat(cli, reference, expected, found):
    result = json.loads(cli("eval", reference / "widerperson", found, "--json").out)
    assert (result["protocol"], result["images"]) == ("widerperson", 1000)
    assert_official(result["subsets"], expected["widerperson"]["pred_synthetic"])


def test_widerperson_without_the_mat_and_through_coco(reference, expected, found, tmp_path):
    official = expected["widerperson"]["pred_synthetic, without the .mat"]
    shutil.copyfile(reference / "widerperson" / "val.txt", tmp_path / "val.txt")
    (tmp_path / "Annotations").symlink_to(reference / "widerperson" / "Annotations")
    assert_official(evaluate(tmp_path, found).to_dict()["subsets"], official)

    write_as(read_annotations(tmp_path), tmp_path / "truth.json", "coco")
    write_as(read_detections(found), tmp_path / "found.json", "coco")
    result = evaluate(tmp_path / "truth.json", tmp_path / "found.json", protocol="widerperson")
    assert_official(result.to_dict()["subsets"], official)


@pytest.mark.parametrize("truth", ["val_gt.json", "anno_val.mat"])
@pytest.mark.parametrize("name", ["csp.json", "csp_retrained.json"])
def test_citypersons(reference, expected, truth, name):
    folder = reference / "citypersons"
    result = evaluate(folder / truth, folder / "detections" / name)
    assert_official(result.to_dict()["subsets"], expected["citypersons"][name])


def test_caltech(reference, expected, caltech):
    result = evaluate(caltech, reference / "caltech" / "res" / "ACF++").to_dict()
    assert (result["protocol"], result["images"], result["missing_images"]) == ("caltech", 4024, 0)
    del result["subsets"]["small"]  # which the official code does not have
    assert_official(result["subsets"], expected["caltech"]["ACF++"])


def test_crowdhuman(reference, expected):
    folder = reference / "crowdhuman_format"
    result = evaluate(folder, folder / "detections.json")
    assert_official(result.to_dict()["subsets"], expected["crowdhuman"]["detections.json"])
