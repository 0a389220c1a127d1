import json
import shutil

import PIL.Image
import pytest
import torch

from tests.builders import TINY, as_options, box, coco, figures, photo, seq_video, vbb, write
from tests.data.formats import exports
from widerperson import evaluate, read_detections
from widerperson.experiments import Detector, export, train


@pytest.fixture
def run_test(cli, trained, scenes, tmp_path):
    def run(*arguments, checkpoint=trained.folder / "final.pth", data_root=scenes):
        places = ("--data-root", data_root, "--work-dir", tmp_path)
        return cli("test", TINY, checkpoint, *places, *arguments)

    return run


def test_validation_test_and_eval_give_one_result(run_test, trained, scenes, tmp_path):
    printed = json.loads(run_test("--json").out)
    assert printed["detections"] > 0
    assert printed == trained.result.to_dict()
    named = [printed[key] for key in ("dataset", "split", "model", "input_size")]
    assert named == [scenes.name, "val", trained.folder.name, [256, 192]]
    assert printed == json.loads((tmp_path / "test_val" / "result.json").read_text())
    assert figures(printed) == figures(evaluate(scenes, tmp_path / "test_val" / "submission.zip"))


def test_the_unlabelled_split_gets_a_submission(run_test, tmp_path):
    printed = json.loads(run_test("--split", "test", "--json").out)
    assert read_detections(printed["submission"]).image_ids == ("test_0000", "test_0001")
    assert not (tmp_path / "test_test" / "result.json").exists()


def test_a_split_whose_annotations_are_empty_gets_detections_and_no_result(run_test, tmp_path):
    truth = coco(tmp_path / "data" / "test.json", [], size_wh=(120, 90))
    assert run_test("--split", "test", data_root=truth.parent).code == 0
    assert read_detections(tmp_path / "test_test" / "detections.json").image_ids == (1,)
    assert not (tmp_path / "test_test" / "result.json").exists()


def test_crowdhuman_gets_its_own_protocol_and_dtboxes(run_test, tmp_path):
    line = dict(ID="1,a", gtboxes=[dict(tag="person", fbox=[9, 9, 30, 170])])
    truth = write(tmp_path / "data" / "annotation_val.odgt", line)
    photo(truth.parent / "Images" / "1,a.jpg", (120, 90))
    printed = json.loads(run_test("--json", data_root=truth.parent).out)
    found = tmp_path / "test_val" / "detections.json"
    assert (printed["protocol"], json.loads(found.read_text())["width"]) == ("crowdhuman", 120)
    assert figures(printed) == figures(evaluate(truth, found))


def test_coco_data_gets_the_citypersons_protocol_and_coco_results(run_test, tmp_path):
    boxes = [box(9, 9, 30, 70, category_id=2)]
    truth = coco(tmp_path / "data" / "val.json", boxes, 2, ("car", "person"), (120, 90))
    printed = json.loads(run_test("--json", data_root=truth.parent).out)
    assert printed["protocol"] == "citypersons"
    assert figures(printed) == figures(evaluate(truth, tmp_path / "test_val" / "detections.json"))


def test_testing_in_the_training_folder_twice_replaces_nothing(run_test, trained, tmp_path):
    shutil.copytree(trained.folder, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    assert (run_test().code, run_test().code) == (0, 0)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    assert len(list(tmp_path.glob("test_val*/result.json"))) == 2


def test_other_anchors_are_refused_and_another_size_is_pointed_out(run_test):
    done = run_test(*as_options({"model.rpn_head.anchor_generator.ratios": "[1.0]"}))
    assert done.code == 1
    assert "other values of model.rpn_head.anchor_generator.ratios" in done.err
    done = run_test(*as_options({"input_size": 128}))
    assert done.code == 0
    assert "resized or prepared test images otherwise" in done.err


def test_reaching_the_cap_warns(run_test):
    done = run_test(*as_options({"model.test_cfg.rcnn.max_per_img": 5}))
    assert "3 images reached the cap of 5 (model.test_cfg.rcnn.max_per_img)" in done.err
    done = run_test(*as_options({"model.test_cfg.rpn.max_per_img": 5}))
    assert "3 images reached the cap of 5 proposals" in done.err


def test_a_checkpoint_of_another_model_or_a_later_format_is_refused(run_test, trained, tmp_path):
    saved = torch.load(trained.folder / "final.pth")
    del saved["state_dict"]["rpn_head.rpn_cls.bias"]
    torch.save(saved, tmp_path / "other.pth")
    assert "rpn_head.rpn_cls.bias" in run_test(checkpoint=tmp_path / "other.pth").err
    saved["meta"]["format_version"] = 2
    torch.save(saved, tmp_path / "later.pth")
    assert "Upgrade widerperson" in run_test(checkpoint=tmp_path / "later.pth").err


def test_caltech_is_read_from_its_videos_and_gets_its_own_format(run_test, tmp_path):
    root = tmp_path / "caltech"
    vbb(root / "annotations" / "set06" / "V000.vbb", {29: [("person", (99, 99, 41, 100))]}, 30)
    seq_video(root / "set06" / "V000.seq", 30)
    printed = json.loads(run_test("--split", "test", "--json", data_root=root).out)
    assert (printed["protocol"], printed["detections"] > 0) == ("caltech", True)
    assert figures(printed) == figures(evaluate(root, tmp_path / "test_test" / "submission.zip"))


@pytest.mark.parametrize(
    ("dataset", "options", "split", "size"),
    [
        ("caltech", {}, "test", (1280, 960)),
        ("citypersons", {"input_size": 200}, "val", (200, 200)),
        ("widerperson", {}, "val", (256, 192)),
    ],
)
def test_another_benchmark_brings_its_size_and_split_unless_told(
    run_test, benchmarks, tmp_path, monkeypatch, dataset, options, split, size
):
    scales, find = set(), Detector.find

    def spy(detector, images):
        scales.add(detector.input_size)
        return find(detector, images)

    monkeypatch.setattr(Detector, "find", spy)
    done = run_test("--json", *as_options(options) * bool(options), data_root=benchmarks[dataset])
    assert (json.loads(done.out)["protocol"], scales) == (dataset, {size})
    assert (tmp_path / f"test_{split}").is_dir()


def test_on_the_benchmark_that_it_was_trained_on_a_model_keeps_its_size(
    run_test, benchmarks, tmp_path
):
    root, options = benchmarks["citypersons"], {"train_cfg.max_iters": 1, "input_size": 200}
    run = train(TINY, data_root=root, work_dir=tmp_path / "run", options=options)
    done = run_test("--json", checkpoint=run.folder / "final.pth", data_root=root)
    assert json.loads(done.out) == run.result.to_dict()


def test_a_coco_split_with_no_annotations_gets_detections_and_no_result(run_test, tmp_path):
    truth = coco(tmp_path / "data" / "test.json", [], size_wh=(120, 90))
    done = run_test("--split", "test", data_root=truth.parent)
    assert (done.code, done.out, "This split has no labels" in done.err) == (0, "", True)
    assert len(read_detections(tmp_path / "test_test" / "detections.json").scores)
    assert not (tmp_path / "test_test" / "result.json").exists()


def test_crowdhuman_gets_its_own_protocol_and_format(run_test, tmp_path):
    person = dict(tag="person", fbox=[9, 9, 30, 70], vbox=[9, 9, 30, 70])
    truth = write(tmp_path / "data" / "annotation_val.odgt", dict(ID="a,1", gtboxes=[person]))
    photo(truth.parent / "Images" / "a,1.jpg", (120, 90))
    printed = json.loads(run_test("--json", data_root=truth.parent).out)
    line = json.loads((file := tmp_path / "test_val" / "detections.json").read_text())
    assert (printed["protocol"], line["ID"], line["width"]) == ("crowdhuman", "a,1", 120)
    assert figures(printed) == figures(evaluate(truth, file))


def test_a_checkpoint_needs_no_config_and_knows_its_dataset(cli, trained, tmp_path):
    done = cli("test", trained.folder / "final.pth", "--work-dir", tmp_path, "--json")
    assert json.loads(done.out) == trained.result.to_dict()
    assert "Give the model after the config" in cli("test", TINY).err


def test_training_keeps_the_detections_that_it_scored(trained, scenes):
    assert trained.detections_file == trained.folder / "submission.zip"
    assert figures(evaluate(scenes, trained.detections_file)) == figures(trained.result)


def test_batches_of_like_shapes_give_the_boxes_of_one_at_a_time(run_test, scenes, tmp_path):
    sizes_wh = [(512, 384), (200, 384), (512, 384), (512, 380), (200, 384), (512, 300)]
    for at, size_wh in enumerate(sizes_wh):
        scene = PIL.Image.open(scenes / "Images" / f"train_{at:04d}.jpg")
        scene.crop((0, 0, *size_wh)).save(tmp_path / f"photo{at + 1}.jpg")
    coco(tmp_path / "val.json", [box(9, 9, 30, 70)], len(sizes_wh))
    for size in (1, 4):
        run_test(*as_options({"test_dataloader.batch_size": size}), data_root=tmp_path)
    alone, batched = (read_detections(each) for each in tmp_path.glob("test_val*/detections.json"))
    assert alone.image_index.tolist() == batched.image_index.tolist()
    assert alone.boxes_xyxy == pytest.approx(batched.boxes_xyxy, abs=0.02)


def test_an_export_trains_and_is_tested_with_its_images_elsewhere(cli, train, tmp_path):
    for split in ("train", "val"):
        exports.coco(
            tmp_path / f"data/annotations/instances_{split}2017.json",
            tmp_path / f"disk/{split}2017",
        )
    PIL.Image.new("RGB", exports.SIZE_WH).save(tmp_path / "disk/train2017/a.jpg")
    assert train("--images", tmp_path / "disk", data_root=tmp_path / "data").code == 0
    done = cli(
        "test",
        tmp_path / "run/final.pth",
        "--images",
        tmp_path / "disk",
        "--work-dir",
        tmp_path,
        "--json",
    )
    assert json.loads(done.out) == json.loads((tmp_path / "run/result.json").read_text())


def test_a_dataset_that_is_not_divided_trains_and_is_not_scored(train, tmp_path):
    exports.cvat_xml(tmp_path / "data")
    assert "will not be scored" in train(data_root=tmp_path / "data").err
    assert (tmp_path / "run" / "final.pth").exists()


def test_an_export_is_scored_by_the_configs_protocol_and_split(cli, trained, scenes, tmp_path):
    file = export(trained.folder / "final.pth", tmp_path / "people.onnx").file
    options = {"test_evaluator.protocol": "citypersons", "test_dataloader.dataset.split": "train"}
    place = ("--data-root", scenes, "--work-dir", tmp_path)
    printed = json.loads(cli("test", TINY, file, *place, "--json", *as_options(options)).out)
    assert (printed["protocol"], printed["training_images"]) == ("citypersons", 6)


def test_a_metric_that_test_does_not_run_is_named(run_test):
    done = run_test(*as_options({"test_evaluator.type": "CocoMetric"}))
    assert (done.code, "For CocoMetric" in done.err) == (0, True)
