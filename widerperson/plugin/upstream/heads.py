"""mmdet's SSD head cannot predict: its base class reads a `loss_cls` that it never sets."""

from functools import wraps
from typing import Any


def install() -> None:
    from mmdet.models import SSDHead

    construct = SSDHead.__init__

    @wraps(construct)
    def with_loss_cls(self: Any, *args: Any, **settings: Any) -> None:
        construct(self, *args, **settings)
        self.loss_cls = None

    SSDHead.__init__ = with_loss_cls
