"""The head of the crowd detector: one stage, no anchors, and a score that estimates the IoU."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import reduce_mean
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models import overlaps, selection
from widerperson.plugin.models.crowd_matching import NOBODY, match
from widerperson.plugin.models.float32 import Float32Conv2d

_FIRST_SCORE = 0.01
_FIRST_REACH = (1.25, 3, 1.25, 3)  # in cells, to the left, top, right and bottom: a person's shape
_BOX_LOSS_WEIGHT = 2
_VOTING_IOU = 0.5
_SHARED_HEIGHTS = 1.25  # both sizes of an image find the people up to this many times the limit


@MODELS.register_module()
class CrowdHead(nn.Module):
    """Each cell of each map predicts a score and its distances to a person's four sides.

    It is the `bbox_head` of a `CrowdDetector`. The losses are the quality focal loss (Li et
    al., 2020) and GIoU. Boxes are clipped to the image, unless those that it was trained on left
    theirs: `whole_boxes`, which is saved with the weights, remembers that.

    Args:
        in_channels: of each map.
        strides: of the maps, in pixels.
        stacked_convs: the depth of the two towers, for scores and for boxes, which all maps share.
        test_cfg: `score_thr`, `nms_pre`, `nms.iou_threshold` and `max_per_img`, as in mmdet.
    """

    whole_boxes: Tensor

    def __init__(
        self,
        in_channels: int,
        test_cfg: ConfigDict,
        strides: Sequence[int],
        stacked_convs: int = 2,
        train_cfg: None = None,
        num_classes: int = 1,
    ) -> None:
        super().__init__()
        if num_classes != 1:
            raise InputError(f"CrowdHead finds only people, and cannot have {num_classes} classes.")
        self.strides, self.test_cfg = strides, test_cfg
        self.score_tower = _tower(in_channels, stacked_convs)
        self.box_tower = _tower(in_channels, stacked_convs)
        self.crowd_cls = _predictor(in_channels, [math.log(_FIRST_SCORE / (1 - _FIRST_SCORE))])
        self.crowd_reg = _predictor(in_channels, [math.log(cells) for cells in _FIRST_REACH])
        self.register_buffer("whole_boxes", torch.tensor(False))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (images, n), `xyxy` boxes (images, n, 4), and each cell's x, y and stride."""
        logits, reaches, grids = [], [], []
        for features, stride in zip(maps, self.strides, strict=True):
            logits.append(self.crowd_cls(self.score_tower(features)).flatten(1))
            reaches.append(self.crowd_reg(self.box_tower(features)).flatten(2).transpose(1, 2))
            grids.append(_cells(features, stride))
        cells = torch.cat(grids)
        reach = torch.cat(reaches, dim=1).clamp(max=8).exp() * cells[:, 2:]
        boxes = torch.cat([cells[:, :2] - reach[..., :2], cells[:, :2] + reach[..., 2:]], dim=2)
        return torch.cat(logits, dim=1), boxes, cells

    def loss(self, maps: Sequence[Tensor], samples: SampleList) -> dict[str, Tensor]:
        logits, boxes, cells = self(maps)
        people = overlaps.stacked([sample.gt_instances.bboxes for sample in samples])
        ignored = [sample.get("ignored_instances") for sample in samples]
        regions = overlaps.stacked_regions(ignored, boxes.device)
        frames = overlaps.uploaded([[each.img_shape[::-1] * 2] for each in samples], people.device)
        self.whole_boxes |= ((people < -1) | (people > frames + 1)).any()

        rows = match(logits, boxes, cells, people)
        is_positive = rows != NOBODY
        wanted = people.gather(1, rows.clamp(min=0)[..., None].expand_as(boxes))
        iou, giou = _iou_and_giou(boxes, wanted)
        quality = iou.detach() * is_positive
        is_used = is_positive | ~overlaps.in_ignore_region(boxes, regions)
        focal = F.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        focal = focal * (quality - logits.sigmoid()).square()
        total = reduce_mean(quality.sum()).clamp(min=1)
        return dict(
            loss_cls=(focal * is_used).sum() / total,
            loss_bbox=_BOX_LOSS_WEIGHT * ((1 - giou) * quality).sum() / total,
        )

    def predict(
        self,
        maps: Sequence[Tensor],
        samples: SampleList,
        rescale: bool = False,
        halved: Sequence[Tensor] | None = None,
    ) -> list[InstanceData]:
        logits, boxes = self.candidates(maps, halved)
        results = []
        for sample, own_logits, own_boxes in zip(samples, logits, boxes, strict=True):
            size_wh = overlaps.uploaded(sample.img_shape[1::-1], boxes.device)
            found = self.select(own_logits, own_boxes, size_wh)
            results.append(selection.as_instances(*found, sample.metainfo, rescale))
        return results

    def candidates(
        self, maps: Sequence[Tensor], halved: Sequence[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        """Logits and boxes. `halved` are the maps at half the size, for the large people."""
        logits, boxes, _ = self(maps)
        if halved is None:
            return logits, boxes
        large_px, (far_logits, far_boxes, _) = self.test_cfg.large_person_px, self(halved)
        logits = _among_heights(logits, boxes, 0, _SHARED_HEIGHTS * large_px)
        far_logits = _among_heights(far_logits, 2 * far_boxes, large_px, math.inf)
        return torch.cat([logits, far_logits], 1), torch.cat([boxes, 2 * far_boxes], 1)

    def select(self, logits: Tensor, boxes: Tensor, size_wh: Tensor) -> tuple[Tensor, Tensor]:
        """One image's final boxes and scores, the best first."""
        settings, scores = self.test_cfg, logits.sigmoid()
        clipped = selection.clipped(boxes, size_wh)
        boxes = torch.where(self.whole_boxes, boxes, clipped)
        rows = ((scores > settings.score_thr) & (overlaps.areas(clipped) > 0)).nonzero()[:, 0]
        rows = rows[selection.best_rows(scores[rows], settings.nms_pre)]
        boxes, scores = boxes[rows], scores[rows]
        kept = selection.suppressed(boxes, scores, settings.nms.iou_threshold, settings.max_per_img)
        return _voted(boxes[kept], boxes, scores), scores[kept]


def _among_heights(logits: Tensor, boxes: Tensor, low_px: float, high_px: float) -> Tensor:
    heights = boxes[..., 3] - boxes[..., 1]
    return logits.masked_fill((heights <= low_px) | (heights >= high_px), -math.inf)


def _voted(kept: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
    """Each kept box as the mean of those that agree with it (Gidaris and Komodakis, 2015)."""
    iou = overlaps.ious(kept, boxes)
    votes = (iou > _VOTING_IOU) * iou * scores.square()
    # Summed by hand, as autocast would round a matrix product to a few pixels.
    sums = [(votes * side).sum(dim=1) for side in boxes.unbind(1)]
    return torch.stack(sums, dim=1) / votes.sum(dim=1, keepdim=True)


def _tower(channels: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(depth):
        conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        layers += [conv, nn.GroupNorm(channels // 8, channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _predictor(channels: int, first_outputs: Sequence[float]) -> nn.Conv2d:
    conv = Float32Conv2d(channels, len(first_outputs), 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.tensor(first_outputs))
    return conv


def _cells(features: Tensor, stride: int) -> Tensor:
    """Rows of x, y and stride. A padded convolution centres its first cell on the first pixel."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y, torch.ones_like(x)], dim=2).flatten(0, 1) * stride).float()


def _iou_and_giou(boxes: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Of each box with its own wanted one."""
    higher, lower = torch.maximum(boxes, wanted), torch.minimum(boxes, wanted)
    shared = torch.mul(*(lower[..., 2:] - higher[..., :2]).clamp(min=0).unbind(-1))
    union = (overlaps.areas(boxes) + overlaps.areas(wanted) - shared).clamp(min=1e-6)
    hull = torch.mul(*(higher[..., 2:] - lower[..., :2]).unbind(-1)).clamp(min=1e-6)
    return shared / union, shared / union - 1 + union / hull
