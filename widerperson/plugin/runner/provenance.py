"""The hook by which a checkpoint says what it is, and is used only for that."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.runner import BaseLoop

from widerperson.data import read_annotations
from widerperson.errors import InputError
from widerperson.plugin.datasets.classes import labels_of, require_classes
from widerperson.plugin.datasets.dataset import PedestrianDataset, datasets_in
from widerperson.plugin.datasets.metric import miss_rate_metrics
from widerperson.plugin.datasets.split import sample_of
from widerperson.plugin.runner.checkpoints import describe, plain, require_same_model, trained_on
from widerperson.plugin.runner.config import require_fitted
from widerperson.plugin.runner.joining import stated_box_kinds
from widerperson.plugin.runner.processes import from_main
from widerperson.plugin.runner.seen import SeenImages, fingerprint, short_hashes, split_record
from widerperson.plugin.upstream.registries import nested_dicts


@HOOKS.register_module()
class ProvenanceHook(Hook):
    """Writes the model's description, training images and score threshold into each checkpoint.

    On loading one, it refuses another model's weights, other data for a resumed run, and a score
    on images that were trained on.
    """

    priority = "LOWEST"  # after any hook that adds to a checkpoint

    def __init__(self) -> None:
        self._seen = SeenImages()
        self._data: dict[str, Any] = {}
        self._is_validated = False

    def before_run(self, runner: Any) -> None:
        require_fitted(runner.cfg)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        meta, source = checkpoint.get("meta") or {}, runner._load_from or "The checkpoint"
        is_training = isinstance(runner._train_loop, BaseLoop)
        if runner._resume or not is_training:
            require_same_model(meta, runner.cfg, source)
        if runner._resume and is_training:
            from_main(lambda: _require_same_data(runner, meta, source))
            # mmengine would warn of a dataset that has only been moved.
            meta["dataset_meta"] = getattr(runner.train_dataloader.dataset, "metainfo", None)
        self._seen = SeenImages.of(meta)
        for loop in () if is_training else (runner._val_loop, runner._test_loop):
            if isinstance(loop, BaseLoop):
                _name_labels(loop, meta, runner.cfg, source)

    def before_train(self, runner: Any) -> None:
        dataset = runner.train_dataloader.dataset
        meta = dict(dataset_meta=getattr(dataset, "metainfo", {}))
        if getattr(dataset, "all_classes", False):
            require_classes(runner.cfg, dataset.metainfo["classes"])
        from_main(lambda: self._note_data(runner))
        if runner.val_loop:
            _name_labels(runner.val_loop, meta, runner.cfg, "The training split")
            from_main(lambda: self._require_unseen(runner.val_loop))

    def before_train_iter(self, runner: Any, **step: Any) -> None:
        self._is_validated = False

    def before_val(self, runner: Any) -> None:
        self._is_validated = True

    def before_test(self, runner: Any) -> None:
        from_main(lambda: self._require_unseen(runner.test_loop))

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"] |= self._data | describe(runner.cfg)
        for metric in miss_rate_metrics(runner.val_loop)[:1] if self._is_validated else ():
            checkpoint["meta"]["threshold"] = metric.result and metric.result.best_f1.score
        if "optimizer" in checkpoint:  # of mmengine's log history, `save_best` needs only this
            kept = runner.message_hub.runtime_info.items()
            best = {key: value for key, value in kept if key.startswith("best_")}
            checkpoint["message_hub"] = dict(log_scalars={}, runtime_info=best, resumed_keys={})
        else:
            checkpoint.pop("message_hub", None)
        checkpoint.update(plain(checkpoint))

    def _note_data(self, runner: Any) -> None:
        samples: list[str] = []
        for dataset in datasets_in(runner.train_dataloader.dataset, BaseDataset):
            if isinstance(dataset, PedestrianDataset):
                samples += [dataset.split.samples[at] for at in dataset.used]
            else:
                records = map(dataset.get_data_info, range(len(dataset)))
                samples += [sample_of(Path(each.get("img_path") or "")) for each in records]
        hashes = sorted({*short_hashes(samples), *self._seen.hashes})
        self._seen = replace(self._seen, hashes=hashes)
        self._data = dict(data_fingerprint=_fingerprint(runner), training_images=hashes)
        kinds = stated_box_kinds(runner.cfg)
        if visible := [name for name, kind in kinds.items() if kind == "visible"]:
            self._data["datasets_of_visible_boxes"] = visible

    def _require_unseen(self, loop: BaseLoop) -> None:
        seen = replace(self._seen, hold_out=None)  # a loop scores all of its dataset
        for dataset in datasets_in(loop.dataloader.dataset):
            name = dataset.metainfo["annotations"]["split"]
            seen.require_unseen(dataset.split, name)


def _fingerprint(runner: Any) -> str:
    datasets = datasets_in(runner.train_dataloader.dataset)
    records: list[object] = [split_record(d.split, d.fraction, d.fraction_seed) for d in datasets]
    for dataset in nested_dicts(runner.cfg.get("train_dataloader")):  # mmdet's own kinds
        if dataset.get("ann_file"):
            records.append(sample_of(Path(dataset.get("data_root") or "", dataset["ann_file"])))
    return fingerprint(records)


def _require_same_data(runner: Any, meta: Mapping[str, Any], source: object) -> None:
    """A checkpoint with no fingerprint is judged by the dataset that it names, if that is there."""
    place = trained_on(meta)
    is_same = "data_fingerprint" not in meta or meta["data_fingerprint"] == _fingerprint(runner)
    datasets = datasets_in(runner.train_dataloader.dataset)
    if "data_fingerprint" not in meta and place and datasets:
        with suppress(InputError):
            is_same = read_annotations(**place).sha256() == datasets[0].split.truth.sha256()
    if not is_same:
        named = f" (the {place['split']} split of {place['path']}, as it then was)" if place else ""
        raise InputError(
            f"{source}: was trained on other images or annotations{named}. Resume it on those, or "
            f"fine-tune it in another --work-dir with --cfg-options load_from={source}."
        )


def _name_labels(loop: Any, meta: Mapping[str, Any], config: Any, source: object) -> None:
    """The model's labels need not be in the order of the scored split's categories."""
    has_classes = getattr(loop.dataloader.dataset, "all_classes", False)
    for metric in miss_rate_metrics(loop) if has_classes else ():
        metric.dataset_meta = metric.dataset_meta | labels_of(meta, config, metric.truth, source)
