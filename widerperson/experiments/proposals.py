"""The proposals of a two-stage detector's RPN, as a file that `recall` reads."""

from pathlib import Path

import numpy as np
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import pseudo_collate

from widerperson.data import Annotations, Detections, Floats, limits, names, read_annotations, write
from widerperson.data.images import check_images, read_rgb
from widerperson.errors import InputError
from widerperson.experiments.models import MmdetModel
from widerperson.files import StrPath
from widerperson.plugin.datasets.metric import detection_rows
from widerperson.progress import track


def propose(
    checkpoint: StrPath,
    truth: Annotations | StrPath,
    out: StrPath,
    *,
    count: int = 1000,
) -> Detections:
    """Write an RPN's proposals, as in `propose("final.pth", "data/WiderPerson", "rpn.zip")`.

    `out` is a `.json` or a smaller `.zip`, with up to `count` for each image after the RPN's NMS.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() not in (".json", ".zip"):
        raise InputError(f"{out}: the name must end in .zip or .json.")
    if out.exists():
        raise InputError(f"{out}: already exists. Remove it, or choose another name.")
    if not 1 <= count <= limits.MAX_DETECTIONS_PER_IMAGE:
        raise InputError(f"The count must be from 1 to {limits.MAX_DETECTIONS_PER_IMAGE:,}.")
    if not isinstance(truth, Annotations):
        truth = read_annotations(truth)
    if (zipped := out.suffix.lower() == ".zip") and not _names_suffice(truth):
        raise InputError(f"{out}: file names alone do not tell these images apart. Write a .json.")

    detector = MmdetModel(checkpoint, "full")
    if not getattr(detector.network, "with_rpn", False):
        raise InputError(
            f"{checkpoint}: this detector has no RPN. Give `recall` its detections instead."
        )
    check_images(truth, detector.levels)
    rpn = detector.network.rpn_head
    # NMS removes most candidates, so it needs several for each that is to be left.
    candidates = max(rpn.test_cfg.nms_pre, 6 * count)
    rpn.test_cfg = ConfigDict(rpn.test_cfg, max_per_img=count, nms_pre=candidates)
    images = track(truth.images, "Proposing", len(truth.images))
    found = {image.id: _proposals(detector, truth.image_path(image)) for image in images}
    proposals = Detections.from_images(found, source=str(out))
    write(proposals, out, "widerperson" if zipped else "coco", truth)
    return proposals


def _names_suffice(truth: Annotations) -> bool:
    stems = [names.stem(image.file_name) for image in truth.images]
    try:
        return names.locate(stems, truth, "") == list(range(len(stems)))
    except InputError:
        return False


@torch.no_grad()
def _proposals(detector: MmdetModel, image: Path) -> Floats:
    model = detector.network
    loaded = image if detector.reads_files else read_rgb(image, detector.levels)
    if not (prepared := detector.prepare(loaded)):
        return np.empty((0, 5))
    batch = model.data_preprocessor(pseudo_collate([prepared.content]), False)
    features = model.extract_feat(batch["inputs"])
    [proposals] = model.rpn_head.predict(features, batch["data_samples"], rescale=True)
    return detection_rows(proposals)
