"""The head of the crowd detector: one stage, no anchors, and a score that estimates the IoU."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import reduce_mean
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models import crowd_matching, overlaps, selection
from widerperson.plugin.models.crowd_losses import iou_and_giou
from widerperson.plugin.models.crowd_matching import NOBODY, Matches, of_cells
from widerperson.plugin.models.float32 import Float32Conv2d

_FIRST_SCORE = 0.01
FIRST_REACH = (1.25, 3, 1.25, 3)  # in cells, to the left, top, right and bottom: a person's shape
_SHARED_HEIGHTS = 1.25  # both sizes of an image find the people up to this many times the limit


@MODELS.register_module()
class CrowdHead(nn.Module):
    """Each cell of each map predicts a score and its distances to a person's four sides.

    It is the `bbox_head` of a `CrowdDetector`. Boxes are clipped to the image, unless those that it
    was trained on left theirs: `whole_boxes`, which is saved with the weights, remembers that.

    Args:
        in_channels: of each map.
        strides: of the maps, in pixels.
        stacked_convs: the depth of the two towers, for scores and for boxes, which all maps share.
        test_cfg: `score_thr`, `nms_pre`, `nms` and `max_per_img`, as in mmdet.
        loss_cls, loss_bbox: of the logits against the IoUs, and of the boxes: see `Matches.mean`.
        further_losses: each is named `loss_...`, and is called with the `Matches`.
    """

    whole_boxes: Tensor
    assign = staticmethod(crowd_matching.match)

    def __init__(
        self,
        in_channels: int,
        test_cfg: ConfigDict,
        strides: Sequence[int],
        stacked_convs: int = 2,
        train_cfg: None = None,
        num_classes: int = 1,
        loss_cls: dict[str, Any] | None = None,
        loss_bbox: dict[str, Any] | None = None,
        **further_losses: dict[str, Any] | None,
    ) -> None:
        super().__init__()
        if num_classes != 1:
            raise InputError(f"CrowdHead finds only people, and cannot have {num_classes} classes.")
        if unknown := [name for name in further_losses if not name.startswith("loss_")]:
            raise InputError(f"{type(self).__name__} has no setting {unknown[0]!r}.")
        self.strides, self.test_cfg = strides, test_cfg
        self.score_tower = _tower(in_channels, stacked_convs)
        self.box_tower = _tower(in_channels, stacked_convs)
        self.crowd_cls = predictor(in_channels, [math.log(_FIRST_SCORE / (1 - _FIRST_SCORE))])
        self.crowd_reg = predictor(in_channels, [math.log(cells) for cells in FIRST_REACH])
        self.register_buffer("whole_boxes", torch.tensor(False))
        self.loss_cls = MODELS.build(loss_cls or dict(type="CrowdFocalLoss"))
        self.loss_bbox = MODELS.build(loss_bbox or dict(type="CrowdGIoULoss", loss_weight=2))
        self.further_losses = nn.ModuleDict(
            {name: MODELS.build(loss) for name, loss in further_losses.items() if loss}
        )
        for name, loss in self.further_losses.items():
            try:
                inspect.signature(loss.forward).bind(Matches)
            except TypeError:
                raise InputError(
                    f"{type(self).__name__} has no setting {name!r}, and {type(loss).__name__} "
                    "cannot be a further loss, which is called with only the `Matches`."
                ) from None

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Logits (images, n), `xyxy` boxes (images, n, 4), and each cell's x, y and stride."""
        logits, outputs, grids = [], [], []
        for features, stride in zip(maps, self.strides, strict=True):
            logits.append(self.crowd_cls(self.score_tower(features)).flatten(1))
            outputs.append(self.box_outputs(self.box_tower(features)).flatten(2).transpose(1, 2))
            grids.append(_cells(features, stride))
        cells = torch.cat(grids)
        return torch.cat(logits, dim=1), self.decode(torch.cat(outputs, dim=1), cells), cells

    def box_outputs(self, features: Tensor) -> Tensor:
        """The channels that `decode` is given, from one map of the box tower."""
        return self.crowd_reg(features)

    def decode(self, outputs: Tensor, cells: Tensor) -> Tensor:
        """Boxes in pixels, from (images, n, channels). A subclass may add boxes as more columns."""
        reach = outputs[..., :4].clamp(max=8).exp() * cells[:, 2:]
        return torch.cat([cells[:, :2] - reach[..., :2], cells[:, :2] + reach[..., 2:]], dim=2)

    def loss(self, maps: Sequence[Tensor], samples: SampleList) -> dict[str, Tensor]:
        logits, boxes, cells = self(maps)
        matches = self.match(logits, boxes, cells, samples)
        frames = overlaps.uploaded([[each.img_shape[::-1] * 2] for each in samples], boxes.device)
        self.whole_boxes |= ((matches.people < -1) | (matches.people > frames + 1)).any()
        return self.losses(matches)

    def match(self, logits: Tensor, boxes: Tensor, cells: Tensor, samples: SampleList) -> Matches:
        people = overlaps.stacked([self.people(sample) for sample in samples])
        ignored = [sample.get("ignored_instances") for sample in samples]
        regions, own = overlaps.stacked_regions(ignored, boxes.device), boxes[..., :4].detach()
        rows = self.assign(logits, own, cells, people)
        wanted, is_positive = of_cells(people, rows), rows != NOBODY
        quality = iou_and_giou(own, wanted)[0] * is_positive
        is_used = is_positive | ~overlaps.in_ignore_region(own, regions)
        total = reduce_mean(quality.sum()).clamp(min=1)
        return Matches(samples, logits, boxes, cells, people, rows, wanted, quality, is_used, total)

    def people(self, sample: DetDataSample) -> Tensor:
        """The boxes that an image's cells are matched to."""
        return sample.gt_instances.bboxes

    def losses(self, matches: Matches) -> dict[str, Tensor]:
        logits, boxes, quality = matches.logits[..., None], matches.boxes[..., :4], matches.quality
        return dict(
            loss_cls=matches.mean(self.loss_cls, logits, quality[..., None], matches.is_used),
            loss_bbox=matches.mean(self.loss_bbox, boxes, matches.wanted, quality),
            **{name: loss(matches) for name, loss in self.further_losses.items()},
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
            kept = self.select(own_logits, own_boxes, size_wh)
            found = selection.as_instances(*kept, sample.metainfo, rescale)
            found.set_data(self.described(found.bboxes, sample.get("box_kind")))
            results.append(found)
        return results

    def described(self, boxes: Tensor, box_kind: str | None) -> dict[str, Tensor]:
        """The fields of `pred_instances` that the final boxes' columns fill."""
        return dict(bboxes=boxes[:, :4])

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
        clipped = selection.clipped(boxes.reshape(-1, 4), size_wh).reshape(boxes.shape)
        boxes = torch.where(self.whole_boxes, boxes, clipped)
        has_area = overlaps.areas(self.compared_in_nms(clipped)) > 0
        rows = ((scores > settings.score_thr) & has_area).nonzero()[:, 0]
        rows = rows[selection.best_rows(scores[rows], settings.nms_pre)]
        boxes, scores, rivals = boxes[rows], scores[rows], self.compared_in_nms(boxes[rows])
        kept, kept_scores = selection.survivors(rivals, scores, settings.nms, settings.max_per_img)
        return selection.voted(overlaps.ious(rivals[kept], rivals), boxes, scores), kept_scores

    def compared_in_nms(self, boxes: Tensor) -> Tensor:
        """The four columns whose overlap decides both suppression and voting."""
        return boxes[:, :4]


def _among_heights(logits: Tensor, boxes: Tensor, low_px: float, high_px: float) -> Tensor:
    heights = boxes[..., 3] - boxes[..., 1]
    return logits.masked_fill((heights <= low_px) | (heights >= high_px), -math.inf)


def _tower(channels: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(depth):
        conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        layers += [conv, nn.GroupNorm(channels // 8, channels), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def predictor(channels: int, first_outputs: Sequence[float]) -> nn.Conv2d:
    """A last layer, in float32, with a channel for each of the values that it gives at first."""
    conv = Float32Conv2d(channels, len(first_outputs), 1)
    nn.init.normal_(conv.weight, std=0.01)
    conv.bias = nn.Parameter(torch.tensor(first_outputs))
    return conv


def _cells(features: Tensor, stride: int) -> Tensor:
    """Rows of x, y and stride. A padded convolution centres its first cell on the first pixel."""
    rows, columns = (torch.arange(side, device=features.device) for side in features.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y, torch.ones_like(x)], dim=2).flatten(0, 1) * stride).float()
