"""`export`: a checkpoint as one ONNX file, from an image's pixels to its final boxes."""

import inspect
import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config

from widerperson.data import Bools, Floats
from widerperson.data.images import Pixels, read_shown
from widerperson.data.scenes.street import draw_scene
from widerperson.errors import InputError, SetupError
from widerperson.experiments.detector import Detector
from widerperson.experiments.models import MmdetModel, is_checkpoint, onnx_model
from widerperson.experiments.models.whole_graph import WholeGraph
from widerperson.extras import import_extra
from widerperson.files import StrPath
from widerperson.outputs import Outputs
from widerperson.version import __version__

log = logging.getLogger(__name__)

_OPSET = 17
_CHECKED_SIZES_WH = ((640, 427), (301, 500))  # neither is the size that the graph is traced at
_BEST_BOXES = 50
_TOLERANCE_PX, _TOLERANCE_SCORE = 0.5, 0.005
_LEAST_SHARE = 0.8  # not all: rounding can tip a close call in NMS


@dataclass(frozen=True)
class Export:
    file: Path
    input_size: tuple[int, int]
    boxes_checked: int  # the best of each picture, from the checkpoint and from the file
    boxes_alike: int  # those that the other has too, to within half a pixel


def export(
    checkpoint: StrPath,
    file: StrPath,
    *,
    config: Config | StrPath | None = None,
    input_size: int | Sequence[int] | None = None,
    options: Mapping[str, Any] | None = None,
    check_on: Sequence[StrPath] = (),
    overwrite: bool = False,
) -> Export:
    """Write a model that needs only onnxruntime, as in `export("final.pth", "people.onnx")`.

    The file is kept only if it finds the boxes that the checkpoint finds.

    Args:
        config, input_size, options: as for `Detector`.
        check_on: photos to compare the two on, beside some generated scenes.
    """
    file = Path(file).expanduser()
    if not is_checkpoint(checkpoint):
        raise InputError(f"{checkpoint}: only a checkpoint, such as final.pth, can be exported.")
    if file.suffix.lower() != onnx_model.SUFFIX:
        raise InputError(f"{file}: the name must end in {onnx_model.SUFFIX}.")
    outputs = Outputs(file.parent, "export")
    outputs.check([file], overwrite)
    onnx, _ = (import_extra(module, "onnx") for module in ("onnx", "onnxruntime"))
    detector = Detector(
        checkpoint, "full", config=config, options=options, device="cpu", input_size=input_size
    )
    model = detector.model
    assert isinstance(model, MmdetModel)
    graph = WholeGraph(model, checkpoint)
    pictures = [*_scenes(), *(read_shown(Path(photo).expanduser()) for photo in check_on)]
    described = dict(
        format_version=onnx_model.ONNX_FORMAT_VERSION,
        widerperson_version=__version__,
        input_size=graph.input_size,
        max_detections=graph.final_settings.get("max_per_img"),
        levels=model.levels,
        threshold=model.threshold,
        parameters=model.parameters,
        seen=asdict(model.seen),
    )
    with outputs.writing(file) as temporary:
        _trace(graph, temporary)
        proto = onnx.load(temporary)
        onnx.helper.set_model_props(proto, {onnx_model.METADATA_KEY: json.dumps(described)})
        onnx.save(proto, temporary, format="protobuf")
        exported = onnx_model.OnnxModel(temporary, device="cpu")
        is_alike = np.concatenate([_compare(detector, graph, exported, rgb) for rgb in pictures])
        if is_alike.sum() < _LEAST_SHARE * len(is_alike):
            raise SetupError(
                f"{checkpoint}: its export finds only {is_alike.sum()} of {len(is_alike)} boxes as "
                "torch does, so it was not kept. Some layer of the model may not export for "
                "images of every size."
            )
    if not len(is_alike):
        log.warning("Neither finds anybody in these pictures. Give a photo with --check-on.")
    return Export(file, graph.input_size, len(is_alike), int(is_alike.sum()))


def _scenes() -> list[Pixels]:
    rng = np.random.default_rng(0)
    return [cv2.resize(np.asarray(draw_scene(rng).picture), size) for size in _CHECKED_SIZES_WH]  # type: ignore[misc]


def _trace(graph: WholeGraph, file: Path) -> None:
    """By tracing: torch's newer exporter cannot follow sizes that depend on the scores."""
    has_newer = "dynamo" in inspect.signature(torch.onnx.export).parameters
    example = torch.from_numpy(np.array(draw_scene(np.random.default_rng(1)).picture))
    sizes = {name: {0: "people"} for name in onnx_model.OUTPUTS}
    # torch switches its log on as it starts, and on a failure would print the whole graph there.
    silence = graph.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    try:
        with warnings.catch_warnings(), torch.no_grad(), silence:
            warnings.simplefilter("ignore")  # what it warns of, the comparison settles
            torch.onnx.export(
                graph,
                (example,),
                str(file),
                input_names=[onnx_model.INPUT],
                output_names=list(onnx_model.OUTPUTS),
                dynamic_axes=sizes | {onnx_model.INPUT: {0: "height", 1: "width"}},
                opset_version=_OPSET,
                **(dict[str, Any](dynamo=False) if has_newer else {}),
            )
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(f"This model has a layer that torch cannot export ({cause}).") from error


def _compare(
    detector: Detector, graph: WholeGraph, exported: onnx_model.OnnxModel, rgb: Pixels
) -> Bools:
    """For each of either's best boxes, whether the other has it.

    The checkpoint is given the graph's own resized image. In a model that has hardly learnt, one
    grey level of rounding would change which boxes are the best.
    """
    resized = graph.resized(torch.from_numpy(rgb))[0].permute(1, 2, 0).byte().contiguous().numpy()
    ours = detector.find([detector.prepare(resized)])[0].people
    ours[:, :4] *= np.tile(np.divide(rgb.shape[1::-1], resized.shape[1::-1]), 2)
    try:
        theirs = exported.find([rgb])[0].people
    except Exception as error:  # onnxruntime's errors have no common base
        cause = str(error).strip().splitlines()[0][-200:]
        raise SetupError(f"The export fails on an image of a new size ({cause}).") from error
    return np.append(_is_among(ours[:_BEST_BOXES], theirs), _is_among(theirs[:_BEST_BOXES], ours))


def _is_among(rows: Floats, others: Floats) -> Bools:
    tolerances = [_TOLERANCE_PX] * 4 + [_TOLERANCE_SCORE]
    return (np.abs(rows[:, None] - others) / tolerances).max(axis=2).min(axis=1, initial=2) <= 1
