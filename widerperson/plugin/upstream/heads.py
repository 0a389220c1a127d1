"""Two of mmdet's heads cannot predict.

SSD's base class reads a `loss_cls` that SSD never sets. A DETR fails when `max_per_img` is more
than its scores, which with one class are as few as its queries.
"""

from functools import wraps
from typing import Any

from torch import Tensor


def install() -> None:
    from mmdet.models import DETRHead, SSDHead

    construct, predict = SSDHead.__init__, DETRHead._predict_by_feat_single

    @wraps(construct)
    def with_loss_cls(self: Any, *args: Any, **settings: Any) -> None:
        construct(self, *args, **settings)
        self.loss_cls = None

    @wraps(predict)
    def within_queries(self: Any, logits: Tensor, *args: Any, **settings: Any) -> Any:
        given, scores = self.test_cfg, logits.numel() if self.loss_cls.use_sigmoid else len(logits)
        self.test_cfg = {**given, "max_per_img": min(scores, given.get("max_per_img", len(logits)))}
        try:
            return predict(self, logits, *args, **settings)
        finally:
            self.test_cfg = given

    SSDHead.__init__, DETRHead._predict_by_feat_single = with_loss_cls, within_queries
