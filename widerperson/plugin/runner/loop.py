"""The training loop."""

from collections import defaultdict
from contextlib import nullcontext
from typing import Any

from mmdet.registry import LOOPS
from torch import Tensor

from widerperson.plugin.runner.precision import weights_cast_once
from widerperson.plugin.runner.processes import with_own_share
from widerperson.plugin.upstream.resume import IndexSkippingLoop


@LOOPS.register_module()
class PedestrianTrainLoop(IndexSkippingLoop):
    """An iteration-based loop in which one iteration is always one optimiser step.

    The loader's batch is shared among the processes. With `images_per_pass`, a larger share goes
    through the network in parts whose gradients add up. mmengine's `accumulative_counts` would
    change the meaning of every number in the schedule.
    """

    def __init__(
        self, runner: Any, dataloader: Any, images_per_pass: int | None = None, **settings: Any
    ) -> None:
        runner._train_dataloader = with_own_share(dataloader)  # from which the rate is scaled
        super().__init__(runner, runner._train_dataloader, **settings)
        self.images_per_pass = images_per_pass

    def run_iter(self, data_batch: dict[str, list[Any]]) -> None:
        if not self.images_per_pass or len(data_batch["inputs"]) <= self.images_per_pass:
            super().run_iter(data_batch)
            return
        step = dict(batch_idx=self.iter, data_batch=data_batch)
        self.runner.call_hook("before_train_iter", **step)
        with weights_cast_once():
            outputs = self._step_in_parts(data_batch, self.images_per_pass)
        self.runner.call_hook("after_train_iter", **step, outputs=outputs)
        self._iter += 1

    def _step_in_parts(self, batch: dict[str, list[Any]], size: int) -> dict[str, Tensor]:
        model, optimiser = self.runner.model, self.runner.optim_wrapper
        detector, images = getattr(model, "module", model), len(batch["inputs"])
        logged: dict[str, Any] = defaultdict(float)
        for start in range(0, images, size):
            part = {key: values[start : start + size] for key, values in batch.items()}
            share, is_last = len(part["inputs"]) / images, start + size >= images
            with nullcontext() if is_last or model is detector else model.no_sync():
                with optimiser.optim_context(model):
                    losses = model(**detector.data_preprocessor(part, True), mode="loss")
                loss, terms = detector.parse_losses(losses)
                optimiser.backward(loss * share)
            for name, value in terms.items():
                logged[name] += value.detach() * share
        optimiser.step()
        optimiser.zero_grad()
        return dict(logged)
