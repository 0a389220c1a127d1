"""`train hf:NAME`. Only DETR has trained weights here; the others are tiny and random."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torchvision.ops import box_convert, box_iou

from tests.builders import as_options, box, coco, photo, write
from tests.experiments.random_detectors import FITTED, PADDED, SQUARE, random_model
from widerperson.errors import InputError, TrainingError
from widerperson.experiments import Detector, load_config, train
from widerperson.experiments.benchmarks import BENCHMARKS, switch_benchmark
from widerperson.plugin.models.ignoring.check import unresponsive_terms
from widerperson.plugin.runner.checkpoints import describe, read_checkpoint, write_checkpoint
from widerperson.plugin.runner.first_weights import random_parts, unfreeze
from widerperson.plugin.runner.precision import accelerate

NARROW = dict(d_model=32, decoder_ffn_dim=64, encoder_ffn_dim=64, num_queries=10)
HYBRID = dict(NARROW, encoder_hidden_dim=32, decoder_in_channels=[32] * 3, num_denoising=8)
WINDOWED = dict(NARROW, decoder_self_attention_heads=2, decoder_cross_attention_heads=2)
TINY = {
    "Detr": NARROW,
    "ConditionalDetr": NARROW,
    "DeformableDetr": dict(
        NARROW, two_stage=True, with_box_refine=True, two_stage_num_proposals=10
    ),
    "RTDetrV2": HYBRID,
    "Yolos": dict(
        intermediate_size=32, image_size=[96, 96], num_detection_tokens=10, num_hidden_layers=2
    ),
    "RTDetr": HYBRID,
    "DFine": dict(HYBRID, depth_mult=0.34),
    "Deimv2": dict(HYBRID, depth_mult=0.34),
    "LwDetr": dict(WINDOWED, group_detr=2),
    "RfDetr": dict(WINDOWED, group_detr=2),
}
NO_NMS = {"model.test_cfg.nms": None}
SMALL_COLLAGES = {"train_dataloader.dataset.pipeline.3.person_px": (32, 48, 64)}


def tiny(folder, kind, processing=SQUARE, **changes):
    return random_model(folder / kind, kind, processing=processing, **TINY[kind] | changes)


def untrained(name, options=None):
    """The model as training starts from it, and its config."""
    init_default_scope("mmdet")
    config = load_config(name, options)
    (model := MODELS.build(config.model)).init_weights()
    return model, config


def saved(path, model, config):
    write_checkpoint(dict(meta=describe(config), state_dict=model.state_dict()), path)
    return path


def sample(people, regions=()):
    def instances(boxes):
        labels = torch.zeros(len(boxes), dtype=torch.long)
        return InstanceData(bboxes=torch.tensor(boxes).float().view(-1, 4), labels=labels)

    found = DetDataSample(metainfo=dict(img_shape=(96, 96)), gt_instances=instances(people))
    found.ignored_instances = instances(regions)
    return found


def assert_among(wanted, found, px, score):
    assert len(wanted)
    gaps = np.abs(wanted[:, None] - found[None]) / [px, px, px, px, score]
    assert gaps.max(axis=2).min(axis=1).max() <= 1


@pytest.mark.parametrize(
    ("kind", "processing"),
    [
        ("Detr", FITTED),
        ("Yolos", FITTED),
        ("RTDetr", SQUARE),
        ("RTDetr", PADDED),
        ("DFine", SQUARE),
        ("RfDetr", dict(size=dict(height=112, width=112))),
    ],
)
def test_before_any_step_it_finds_what_the_detector_found(kind, processing, tmp_path):
    """The photo is of a size that no processor changes, as random networks magnify any rounding."""
    name = tiny(tmp_path, kind, processing, **dict(labels=["person"]) if kind == "Yolos" else {})
    side = processing["size"].get("height")
    size_wh = (side, side) if side else (96, 64) if processing is PADDED else (192, 128)
    file = photo(tmp_path / "1.png", size_wh)
    ours = Detector(saved(tmp_path / "start.pth", *untrained(name, NO_NMS)))
    assert_among(Detector(name)(file), ours(file), px=0.02, score=1e-4)


@pytest.mark.slow
def test_before_any_step_detr_finds_on_a_real_crowd_what_transformers_found(reference, tmp_path):
    image = json.loads((reference / "crowds" / "val.json").read_text())["images"][0]
    rows = json.loads((reference / "crowds" / "detr_r50_coco.json").read_text())
    theirs = np.array([[*r["bbox"], r["score"]] for r in rows if r["image_id"] == image["id"]])
    theirs[:, 2:4] += theirs[:, :2]
    theirs[:, :4] = theirs[:, :4].clip(0, [image["width"], image["height"]] * 2)
    start = saved(tmp_path / "start.pth", *untrained("hf:facebook/detr-resnet-50", NO_NMS))
    found = Detector(start, "full")(reference / "crowds" / image["file_name"])
    assert_among(theirs[theirs[:, 4] > 0.9], found, px=2, score=0.03)


@pytest.mark.parametrize("kind", TINY)
def test_every_architecture_honours_ignore_regions(kind, tmp_path):
    model, _ = untrained(tiny(tmp_path, kind))
    example = dict(inputs=torch.rand(3, 96, 96) * 255, data_samples=sample([]))
    assert unresponsive_terms(model.train(), example) == []


@pytest.mark.parametrize("kind", ["Detr", "RTDetr"])
def test_a_region_silences_only_the_negatives_that_it_covers(kind, tmp_path):
    """Of three queries, the first has found a person in the region, and the second is in it too."""
    model, _ = untrained(tiny(tmp_path, kind, auxiliary_loss=False))
    person, stock = (8, 8, 24, 56), model.network.loss_function
    boxes = torch.tensor([[[16.0, 32, 16, 48], [36, 32, 16, 48], [48, 32, 18, 48]]]) / 96
    logits = torch.zeros(1, 3, 3 if kind == "Detr" else 2, requires_grad=True)
    model.network.loss_function = lambda _, targets, device, __, config, *a, **k: stock(
        logits, targets, device, boxes, config
    )
    losses = model.loss(torch.rand(1, 3, 96, 96), [sample([person], [(0, 0, 47, 96)])])
    losses["loss_total"].backward()
    assert logits.grad[0, :, 1].sign().tolist() == [-1, 0, 1]


@pytest.mark.parametrize("kind", ["Detr", "DeformableDetr", "Yolos", "RTDetr", "RfDetr"])
def test_more_queries_keep_the_trained_ones(kind, tmp_path):
    name = tiny(tmp_path, kind)
    own, more = (untrained(name, {"model.num_queries": count})[0] for count in (None, 25))
    assert more.eval()(torch.rand(1, 3, 96, 96)).logits.shape[1] == 25
    for key, weights in own.named_parameters():
        assert torch.isin(weights, more.get_parameter(key)).all()
    if kind == "RfDetr":  # it has two groups of them
        before, after = (each.network.model.query_feat.weight for each in (own, more))
        assert torch.equal(before.view(2, 10, -1), after.view(2, 25, -1)[:, :10])
    with pytest.raises(InputError, match="expected 10, its own, or more"):
        untrained(name, {"model.num_queries": 9})


def test_a_checkpoint_that_is_given_more_queries_keeps_its_own(tmp_path, caplog):
    name, key = tiny(tmp_path, "Detr"), "network.model.query_position_embeddings.weight"
    model, config = untrained(name)
    torch.nn.init.constant_(model.get_parameter(key), 7)
    data = coco(tmp_path / "data" / "train.json", [box(8, 8, 20, 50)], size_wh=(96, 96)).parent
    options = {"model.num_queries": 15, "train_cfg.max_iters": 1, "train_dataloader.batch_size": 1}
    options["load_from"] = str(saved(tmp_path / "first.pth", model, config))
    caplog.set_level("INFO", "widerperson")
    run = train(name, data_root=data, work_dir=tmp_path / "run", options=options | SMALL_COLLAGES)
    queries = read_checkpoint(run.folder / "final.pth")["state_dict"][key]
    assert len(queries) == 15
    assert torch.allclose(queries[:10], torch.tensor(7.0), atol=0.01)
    assert "The backbone is frozen by its lr_mult of 0." in caplog.text
    assert " lr: 0.0000e+00" not in (run.folder / "run.log").read_text()


def test_a_model_that_is_no_detector_is_refused(tmp_path):
    folder = tiny(tmp_path, "Detr").removeprefix("hf:")
    write(tmp_path / folder / "config.json", dict(model_type="dinov2"))
    with pytest.raises(InputError, match="is a dinov2 model, not an object detector"):
        load_config(f"hf:{folder}")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["RTDetr", "DFine", "RfDetr"])
def test_a_random_detector_learns_two_images(kind, tmp_path):
    """Its best boxes must be the people, by the protocols' overlap of a half.

    They stand near the middle of a cell, as moving an anchor far takes many more steps to learn.
    Every cell is a query, or a random start could leave a person's cell unchosen for good.
    """
    people = {
        1: dict(red=(3, 0, 30, 30), lime=(94, 65, 30, 31)),
        2: dict(white=(4, 66, 28, 30)),
    }
    boxes = [box(*each, image_id=number) for number in people for each in people[number].values()]
    coco(tmp_path / "data" / "train.json", boxes, images=2, size_wh=(128, 96))
    for number, own in people.items():
        image = PIL.Image.new("RGB", (128, 96), "navy")
        for colour, (x, y, width, height) in own.items():
            image.paste(colour, (x, y, x + width, y + height))
        image.save(tmp_path / "data" / f"photo{number}.jpg")
    side, queries = (56, 4**2) if kind == "RfDetr" else (96, 12**2 + 6**2 + 3**2)
    square = dict(size=dict(height=side, width=side))
    config = load_config(tiny(tmp_path, kind, square, num_queries=queries, dropout=0.0))
    config.train_dataloader.dataset.pipeline[2:7] = [config.test_dataloader.dataset.pipeline[1]]
    config.param_scheduler[0].end, config.optim_wrapper.paramwise_cfg = 5, None
    options = {"train_cfg.max_iters": 250, "optim_wrapper.optimizer.lr": 0.003}
    options |= {"model.frozen_norm": False, "train_dataloader.batch_size": 2}
    run = train(config, data_root=tmp_path / "data", work_dir=tmp_path / "run", options=options)
    detector = Detector(run.folder / "final.pth")
    for number, own in people.items():
        found = torch.tensor(detector(tmp_path / "data" / f"photo{number}.jpg"))
        wanted = box_convert(torch.tensor([*own.values()]), "xywh", "xyxy")
        assert box_iou(wanted, found[: len(own), :4]).amax(dim=1).min() > 0.5


@pytest.mark.parametrize("kind", TINY)
def test_scores_and_boxes_stay_in_float32_under_mixed_precision(kind, tmp_path):
    model, _ = untrained(tiny(tmp_path, kind))
    assert accelerate(model, "mixed") == torch.bfloat16
    images, samples = torch.rand(1, 3, 96, 96), [sample([(0, 24, 48, 72)])]
    (loss := model.train()(images, samples, "loss")["loss_total"]).backward()
    assert loss.isfinite()
    outputs = model.eval()(images)
    assert outputs.logits.dtype == outputs.pred_boxes.dtype == torch.float32


def test_only_detr_merges_its_duplicates_unless_the_config_says_otherwise(tmp_path):
    """All queries of so small a random DETR give nearly the same box."""
    start = saved(tmp_path / "start.pth", *untrained(tiny(tmp_path, "Detr")))
    file = photo(tmp_path / "1.png", (96, 96))
    every, [kept] = Detector(start, options=NO_NMS)(file), Detector(start)(file)
    assert (len(every), kept[4]) == (10, every[0, 4])
    assert kept[:4] == pytest.approx(every[:, :4].mean(axis=0), abs=0.1)
    soft = dict(type="soft_nms", iou_threshold=0.5, min_score=0)
    lowered = Detector(start, options={"model.test_cfg.nms": soft})(file)[:, 4]
    assert (len(lowered), lowered[0]) == (10, every[0, 4])
    assert (lowered[1:] < every[1:, 4] / 2).all()
    assert "nms" not in load_config(tiny(tmp_path, "RTDetr")).model.test_cfg


def test_with_no_region_and_no_other_label_the_loss_is_transformers_own(tmp_path):
    model, _ = untrained(tiny(tmp_path, "DFine", labels=["person"]))
    images, people = torch.rand(1, 3, 96, 96), [(0, 24, 48, 72)]
    own = dict(boxes=torch.tensor([[0.25, 0.5, 0.5, 0.5]]), class_labels=torch.tensor([0]))
    torch.manual_seed(0)
    wanted = model.train().network(images, labels=[own]).loss
    torch.manual_seed(0)
    assert model.loss(images, [sample(people)])["loss_total"] == wanted


def test_a_run_that_diverges_says_so(tmp_path):
    model, _ = untrained(tiny(tmp_path, "Detr"))
    with pytest.raises(TrainingError, match="diverged"):
        model.loss(torch.full((1, 3, 96, 96), torch.nan), [sample([(0, 24, 48, 72)])])


@pytest.mark.slow
def test_a_run_resumes_and_its_checkpoint_needs_nothing_else(cli, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, run = tiny(tmp_path, "RTDetr"), tmp_path / "work_dirs" / "RTDetr_finetuned"
    options = SMALL_COLLAGES | {"model.num_queries": 12, "train_cfg.max_iters": 2}
    done = cli("train", name, "--data-root", scenes, *as_options(options))
    assert done.code == 0, done.err
    assert "cap of 12 people" in done.err
    more = as_options(options | {"train_cfg.max_iters": 3})
    assert cli("train", name, "--data-root", scenes, "--resume", *more).code == 0

    shutil.rmtree(tmp_path / "RTDetr")
    more = as_options({"train_cfg.max_iters": 4})
    assert cli("train", run / "resolved_config.py", "--resume", *more).code == 0
    assert read_checkpoint(run / "final.pth")["meta"]["iter"] == 4
    tested = json.loads(cli("test", run / "final.pth", "--json").out)
    assert tested["subsets"] == json.loads((run / "result.json").read_text())["subsets"]


def test_with_no_weights_nothing_is_frozen(tmp_path):
    model, config = untrained(tiny(tmp_path, "RTDetr"), {"model.init_cfg": None})
    assert not all(each.requires_grad for each in model.parameters())
    unfreeze(model, random_parts(model, config))
    assert all(each.requires_grad for each in model.parameters())
    assert all(each.training for each in model.modules())


def test_a_config_of_ones_own_names_the_detector_and_keeps_its_own_sizes(tmp_path):
    folder = tiny(tmp_path, "Detr", FITTED).removeprefix("hf:")
    text = f"""_base_ = "widerperson::_base_/hugging_face"
model = dict(init_cfg=dict(weights={folder!r}))
_base_.train_dataloader.dataset.pipeline[3].size = (64, 32)"""
    own, shipped = load_config(write(tmp_path / "mine.py", text)), load_config(f"hf:{folder}")
    assert own.model == shipped.model
    sizes = [each.train_dataloader.dataset.pipeline[3].size for each in (own, shipped)]
    assert sizes == [(64, 32), (154, 77)]
    with pytest.raises(InputError, match="names no detector"):
        load_config("_base_/hugging_face")


def test_weights_of_another_model_than_the_configs_are_refused(tmp_path):
    other = tiny(tmp_path / "other", "Detr", labels=("person", "car")).removeprefix("hf:")
    with pytest.raises(InputError, match="not the model that this config was loaded for"):
        untrained(tiny(tmp_path, "Detr"), {"model.init_cfg.weights": other})


def test_nothing_that_a_checkpoint_names_is_run_or_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # transformers would ask
    model, config = untrained(tiny(tmp_path, "Detr"))
    folder, described = tmp_path / "code", json.loads(config.model.architecture)
    write(folder / "own.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    naming = dict(_name_or_path=str(folder), attn_implementation=str(folder))
    naming["auto_map"] = dict.fromkeys(["AutoBackbone", "AutoModelForObjectDetection"], "own.Own")

    def detector(**changes):
        config.model.architecture = json.dumps(described | changes)
        return Detector(saved(tmp_path / "final.pth", model, config))

    assert len(detector(**naming)(photo(tmp_path / "1.jpg")))
    with pytest.raises(InputError, match="cannot be built"):
        detector(backbone_config=dict(naming, model_type="bert"))
    with pytest.raises(InputError, match="not one of timm's own"):
        detector(backbone_config=dict(model_type="timm_backbone", backbone=f"local-dir:{folder}"))
    assert not (tmp_path / "ran").exists()


def test_a_label_stays_text_in_a_saved_config(tmp_path):
    labels = ("{{ fileDirname }}", "person")
    load_config(tiny(tmp_path, "Detr", labels=labels)).dump(tmp_path / "saved.py")
    described = json.loads(load_config(tmp_path / "saved.py").model.architecture)
    assert tuple(described["id2label"].values()) == labels


@pytest.mark.parametrize("kind", ["Detr", "ConditionalDetr", "RTDetr"])
def test_the_backbone_learns_and_a_sigmoids_other_labels_do_not(kind, tmp_path):
    model, _ = untrained(tiny(tmp_path, kind))
    model.loss(torch.randn(1, 3, 96, 96), [sample([(9, 9, 40, 80)])])["loss_total"].backward()
    gradients = {name: w.grad for name, w in model.named_parameters() if w.grad is not None}
    assert any("backbone" in name and each.any() for name, each in gradients.items())
    if kind != "Detr":
        biases = [g for name, g in gradients.items() if "class" in name and name.endswith("bias")]
        assert {tuple(each.nonzero().flatten().tolist()) for each in biases} == {(model._label,)}


def test_it_keeps_its_own_size_on_a_benchmark(tmp_path):
    switch_benchmark(config := load_config(tiny(tmp_path, "RTDetr")), BENCHMARKS["citypersons"])
    assert (config.benchmark, config.input_size) == ("citypersons", None)
