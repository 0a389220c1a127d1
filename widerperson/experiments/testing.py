"""`test`: running a model on a split, and scoring it."""

import logging
import math
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine.config import Config
from mmengine.dist import all_gather_object, get_rank, get_world_size, is_main_process

from rawlight.jobs import Camera
from widerperson.data import Annotations, Detections, read_annotations
from widerperson.data.conversion import write, write_as_usual
from widerperson.data.images import check_images
from widerperson.data.raw.mosaics import check_mosaics
from widerperson.data.splits import dataset_name
from widerperson.errors import InputError, some_of
from widerperson.evaluation.groups import image_groups
from widerperson.evaluation.protocols import choose_protocol
from widerperson.evaluation.scoring import grouped, score
from widerperson.experiments.benchmarks import benchmark_in, size_if_trained_on, switch_benchmark
from widerperson.experiments.configs import config_of_checkpoint, load_config, merged
from widerperson.experiments.detector import Detector, Loaded
from widerperson.experiments.models import MmdetModel, is_checkpoint, short_name
from widerperson.experiments.models.base import Found
from widerperson.experiments.runs import Run, work_dir_of
from widerperson.files import StrPath, new_folder, write_json
from widerperson.plugin.datasets.classes import has_several_classes, labels_of
from widerperson.plugin.datasets.dataset import report_shrunk_people
from widerperson.plugin.datasets.metric import ap_by_label
from widerperson.plugin.models.caps import warn_of_caps
from widerperson.plugin.runner.checkpoints import Checkpoint, trained_on
from widerperson.plugin.runner.config import SHARED_WITH_DATASETS, pedestrian_datasets
from widerperson.plugin.runner.joining import complete_datasets
from widerperson.plugin.runner.processes import from_main, join
from widerperson.plugin.runner.work_dir import HELD_OUT, RESULT, record_test
from widerperson.plugin.upstream.registries import nested_dicts
from widerperson.progress import track
from widerperson.shipped import config_names

log = logging.getLogger(__name__)

_OF_THE_TEST = (*SHARED_WITH_DATASETS, "work_dir", "launcher", "levels", "test_")


def test(
    config: Config | StrPath,
    checkpoint: StrPath | None = None,
    *,
    data_root: StrPath | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    protocol: str | None = None,
    by: str | None = None,
    truth: Annotations | None = None,
    work_dir: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
) -> Run:
    """Score a model, as in `test("work_dirs/crowd_small/final.pth", data_root="my_photos")`.

    Args:
        config, checkpoint: the model, which is any that `Detector` takes. One that describes itself
            is given alone, and any other after its config.
        data_root: on another benchmark than the config's, that one's input size and split are used.
        split: by default the config's. One with no annotations gives only detections. Images that
            the model was trained on are refused, unless this is `train`.
        images: their folder, if they do not lie with the annotations.
        protocol, by: as for `evaluate`. The protocol is by default the config's or the dataset's.
        truth: the split, if it has been read already.
        work_dir: gets a new folder, such as `test_val`, with `result.json` and the detections.
    """
    given, model = (None, _as_model(config)) if checkpoint is None else (config, checkpoint)
    places = dict(data_root=data_root, images=images, work_dir=work_dir)
    changes = merged(options or {}, places)
    model = Checkpoint(model) if is_checkpoint(model) else model
    cfg, for_the_model = _configs(given, model, changes)
    join(cfg)
    detector = Detector(model, levels=cfg.get("levels"), **for_the_model)
    detector.batch_size = cfg.test_dataloader.get("batch_size") or detector.batch_size
    split = split or _dataset(cfg).get("split")
    whole = truth or _read(cfg, split, detector, model)
    truth, training_images = detector.require_unseen(whole, split)
    rules = choose_protocol(protocol or _protocol(cfg), truth) if truth.labelled else None
    if by:
        image_groups(truth, by)  # a wrong key is refused before the work
    if isinstance(detector.model, MmdetModel):
        detector.model.prefer_boxes(_dataset(cfg).get("boxes"), truth)
    found = _detect(detector, truth)
    above = work_dir_of(cfg) if given or "work_dir" in cfg else Path("work_dirs", short_name(model))
    folder = from_main(lambda: new_folder(above / f"test_{truth.split}"))
    if not is_main_process():
        return Run(folder, None, None)

    people = {image.id: each.people for image, each in zip(truth.images, found, strict=True)}
    detections = Detections.from_images(people, source="the model's output")
    file, result = write_as_usual(detections, truth, folder), None
    if len(truth.images) < len(whole.images) and not training_images:
        write(truth, folder / HELD_OUT, "coco")
    if rules:
        by_class = _ap_by_class(cfg, model, truth, found)
        result = score(truth, detections, rules)
        result = replace(result, coco_ap_percent=by_class, training_images=training_images or None)
        result = grouped(replace(result, model=detector.name, input_size=detector.input_size), by)
        write_json(folder / RESULT, result.to_dict(), indent=2)
    record_test(folder, model)
    return Run(folder, result, detections, file, _frames_per_second(found), detector.parameters)


def _as_model(given: Config | StrPath) -> StrPath:
    """Refuse a config alone, be it an object, a file or a shipped name."""
    if isinstance(given, Config) or str(given).endswith(".py") or str(given) in config_names():
        raise InputError("Give the model after the config: a checkpoint, a .onnx or hf:NAME.")
    return given


def _configs(
    given: Config | StrPath | None, model: StrPath, changes: dict[str, Any]
) -> tuple[Config, dict[str, Any]]:
    """The config that says what is scored and how, and `Detector`'s keywords.

    A model that was not made for our datasets keeps its own config and its own input size.
    """
    meta = model.content["meta"] if isinstance(model, Checkpoint) else {}
    own = load_config(given) if given else None
    is_for_ours = own is None or "model" in meta or pedestrian_datasets(own)
    if isinstance(model, Checkpoint) and (is_for_ours or not has_several_classes(meta, own)):
        cfg = _test_part(own or config_of_checkpoint(meta, model), changes)
        if found := benchmark_in(cfg, "test_dataloader"):
            size = changes.get("input_size") or size_if_trained_on(found, meta)
            switch_benchmark(cfg, found, size)
        return cfg, dict(config=cfg)
    of_test = {key: value for key, value in changes.items() if key.startswith(_OF_THE_TEST)}
    cfg = _test_part(own if own and pedestrian_datasets(own) else _only_data(model), of_test)
    if found := benchmark_in(cfg, "test_dataloader"):
        switch_benchmark(cfg, found)
    rest = {key: value for key, value in changes.items() if key not in of_test}
    return cfg, dict(config=own if isinstance(model, Checkpoint) else None, options=rest)


def _only_data(model: StrPath) -> Config:
    loader = dict(dataset=dict(type="PedestrianDataset", split=None))
    settings = dict(model={}, test_dataloader=loader, test_evaluator=dict(type="MissRateMetric"))
    settings["work_dir"] = Path("work_dirs", short_name(model)).as_posix()
    return Config(settings, cfg_text=" ", filename=str(model))


def _test_part(config: Config, changes: Mapping[str, Any]) -> Config:
    """Whatever the config trains or validates on has no say here."""
    tested = Config(config.to_dict(), cfg_text=" ", filename=config.filename)
    tested.update(train_dataloader=None, val_dataloader=None)
    if isinstance(tested.get("data_root"), list | tuple | Mapping):
        complete_datasets(tested)
    for dataset in pedestrian_datasets(tested):
        own, other = dataset.get("data_root") or tested.get("data_root"), changes.get("data_root")
        if own and other and dataset_name(own) != dataset_name(other):
            dataset.pop("boxes", None)  # which was said of its own data
    return load_config(tested, changes)


def _read(cfg: Config, split: str | None, detector: Detector, model: StrPath) -> Annotations:
    """People are the category that the model learnt, if the user names none and the data has it."""
    stated = (_dataset(cfg).get(key) or cfg.get(key) for key in SHARED_WITH_DATASETS)
    root, images, person, _ = stated
    if not root:
        raise InputError(f"{cfg.filename}: names no dataset. Give its folder with --data-root.")
    learnt = trained_on(model.content["meta"]) if isinstance(model, Checkpoint) else {}
    images = images or (learnt.get("images") if learnt.get("path") == root else None)
    name = detector.split_to_read(root, split)
    read = partial(read_annotations, root, name, images=images, prefer_new_annotations=True)
    if not person and learnt.get("person_category"):
        with suppress(InputError):
            return read(person_category=learnt["person_category"])
    return read(person_category=person)


def _dataset(cfg: Config) -> dict[str, Any]:
    if len(datasets := pedestrian_datasets(cfg, "test_dataloader")) != 1:
        raise InputError(f"{cfg.filename}: test_dataloader must have one PedestrianDataset.")
    return datasets[0]


def _protocol(cfg: Config) -> str | None:
    metrics = [part for part in nested_dicts(cfg.get("test_evaluator")) if "type" in part]
    if others := {each["type"] for each in metrics} - {"MissRateMetric"}:
        log.warning(
            f"`test` gives the miss rate. For {some_of(others)}, run mmdet's tools/test.py."
        )
    return next((each.get("protocol") for each in metrics if each["type"] not in others), None)


def _detect(detector: Detector, truth: Annotations) -> list[Found]:
    """For each image. Each of a job's processes takes its share."""
    if detector.sees_mosaics:
        mosaics, sizes_wh = check_mosaics(truth)
    else:
        sizes_wh = check_images(truth, detector.levels)
    report_shrunk_people(truth, sizes_wh, detector.input_size)

    def load(at: int) -> Loaded:
        if detector.sees_mosaics:
            return mosaics[at].read(Camera())
        return detector.load(truth.image_path(truth.images[at]))

    share = range(get_rank(), len(truth.images), get_world_size())
    own = dict(track(detector.stream(share, load), "Testing", len(share)))
    found = ChainMap(*all_gather_object(own))
    warn_of_caps(each.caps for each in found.values())
    return [found[at] for at in range(len(truth.images))]


def _ap_by_class(
    cfg: Config, model: StrPath, truth: Annotations, found: list[Found]
) -> dict[str, float] | None:
    if not (isinstance(model, Checkpoint) and _dataset(cfg).get("all_classes")):
        return None
    classes = labels_of(model.content["meta"], cfg, truth, model)["classes"]
    images = zip(truth.images, found, strict=True)
    return ap_by_label(truth, classes, [(i.id, *f.every_class) for i, f in images if f.every_class])


def _frames_per_second(found: list[Found]) -> float | None:
    """Of one process, less the first tenth of the images, which warm the device up."""
    seconds = [each.seconds for each in found if each.seconds]
    return 1 / fmean(seconds[math.ceil(len(seconds) / 10) :] or seconds) if seconds else None
