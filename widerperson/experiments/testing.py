"""`test`: running a model on a split, and scoring it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data import Annotations, Detections, read_annotations
from widerperson.data.conversion import write_as_usual
from widerperson.data.images import check_images
from widerperson.data.searching import find_split
from widerperson.errors import InputError
from widerperson.evaluation.protocols import choose_protocol
from widerperson.evaluation.scoring import score
from widerperson.experiments.benchmarks import (
    benchmark_in,
    own_benchmark,
    size_if_trained_on,
    switch_benchmark,
)
from widerperson.experiments.configs import config_of_checkpoint, load_config
from widerperson.experiments.detector import Detector
from widerperson.experiments.models import is_checkpoint, short_name
from widerperson.experiments.runs import Run, work_dir_of
from widerperson.files import StrPath, new_folder, write_json
from widerperson.plugin.datasets.classes import has_several_classes
from widerperson.plugin.models.caps import warn_of_caps
from widerperson.plugin.runner.checkpoints import read_checkpoint
from widerperson.plugin.runner.config import SHARED_WITH_DATASETS, pedestrian_datasets
from widerperson.plugin.runner.hooks import SpeedHook
from widerperson.plugin.runner.processes import from_main, joined
from widerperson.plugin.runner.runner import PedestrianRunner, miss_rate_metric
from widerperson.plugin.runner.work_dir import RESULT, record_test
from widerperson.progress import track
from widerperson.shipped import config_names


def test(
    config: Config | StrPath,
    checkpoint: StrPath | None = None,
    *,
    data_root: StrPath | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    work_dir: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Score a model, as in `test("work_dirs/crowd_small/final.pth", data_root="my_photos")`.

    Args:
        config, checkpoint: the model, which is any that `Detector` takes. One that describes itself
            is given alone, and any other after its config.
        data_root: on another benchmark than the config's, that one's input size and split are used.
        split: by default the config's. One with no annotations gives only detections.
        images: their folder, if they do not lie with the annotations.
        work_dir: gets a new folder, such as `test_val`, with `result.json` and the detections.
    """
    given, model = (None, _as_model(config)) if checkpoint is None else (config, checkpoint)
    places = dict(data_root=data_root, images=images, work_dir=work_dir)
    settings = dict(options or {}) | {key: str(value) for key, value in places.items() if value}
    if not is_checkpoint(model):
        own = load_config(given) if given else {}
        stated = {key: own[key] for key in SHARED_WITH_DATASETS if own.get(key)}
        return _test_as_it_is(model, None, split, stated | settings)
    meta = read_checkpoint(model)["meta"]
    if given and "model" not in meta:
        own = load_config(given)
        if has_several_classes(meta, own) and not pedestrian_datasets(own):
            return _test_as_it_is(model, own, split, settings)
    cfg = load_config(given or config_of_checkpoint(meta, model), settings)
    if not given:
        cfg.setdefault("work_dir", str(_usual_work_dir(model)))
        root = Path(cfg.get("data_root") or "").expanduser()
        if not split and cfg.get("data_root") and root.is_dir():
            split, _, _ = find_split(root, None)
    if (found := benchmark_in(cfg, "test_dataloader")) and found.name != own_benchmark(cfg):
        switch_benchmark(cfg, found, settings.get("input_size") or size_if_trained_on(found, meta))
    with joined(cfg):
        return _test_with_runner(cfg, model, split)


def _as_model(given: Config | StrPath) -> StrPath:
    """Refuse a config alone, be it an object, a file or a shipped name."""
    if isinstance(given, Config) or str(given).endswith(".py") or str(given) in config_names():
        raise InputError("Give the model after the config: a checkpoint, a .onnx or hf:NAME.")
    return given


def _usual_work_dir(model: StrPath) -> Path:
    return Path("work_dirs", short_name(model))


def _test_with_runner(cfg: Config, checkpoint: StrPath, split: str | None) -> Run:
    """As validation does it, in as many processes as there are."""
    datasets = pedestrian_datasets(cfg, "test_dataloader")
    if len(datasets) != 1:
        raise InputError(f"{cfg.filename}: test_dataloader must have one PedestrianDataset.")
    datasets[0]["split"] = split or datasets[0]["split"]
    folder = from_main(lambda: new_folder(work_dir_of(cfg) / f"test_{datasets[0]['split']}"))
    cfg.merge_from_dict(dict(work_dir=str(folder), load_from=str(checkpoint), resume=False))
    runner = PedestrianRunner.from_cfg(cfg)
    runner.register_hook(speed := SpeedHook())
    runner.test()

    metric = miss_rate_metric(runner.test_loop)
    if metric is None or metric.detections is None:
        return Run(folder, None, None)
    run = Run(folder, metric.result, metric.detections, None, speed.frames_per_second)
    return _saved(run, metric.truth, checkpoint)


def _test_as_it_is(
    model: StrPath, config: Config | None, split: str | None, settings: dict[str, Any]
) -> Run:
    """For a model that was not made for our datasets, at its own input size."""
    root, images, person, work_dir = (
        settings.pop(key, None) for key in ("data_root", "images", "person_category", "work_dir")
    )
    if not root:
        raise InputError(f"{model}: names no dataset. Give its folder with --data-root.")
    truth = read_annotations(root, split, person, images, prefer_new_annotations=True)
    rules = choose_protocol(None, truth) if truth.labelled else None
    check_images(truth)
    detector = Detector(model, config=config, options=settings)
    results = detector.stream(truth.images, lambda image: detector.load(truth.image_path(image)))
    found = dict(track(results, "Testing", len(truth.images)))
    warn_of_caps(each.caps for each in found.values())
    people = {image.id: each.people for image, each in found.items()}
    detections = Detections.from_images(people, source="the model's output")
    above = Path(work_dir or _usual_work_dir(model)).expanduser()
    result = score(truth, detections, rules) if rules else None
    return _saved(Run(new_folder(above / f"test_{truth.split}"), result, detections), truth, model)


def _saved(run: Run, truth: Annotations, model: StrPath) -> Run:
    assert run.detections is not None
    file = write_as_usual(run.detections, truth, run.folder)
    if run.result:
        write_json(run.folder / RESULT, run.result.to_dict(), indent=2)
    record_test(run.folder, model)
    return replace(run, detections_file=file)
