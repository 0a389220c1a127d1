from types import SimpleNamespace

import torch
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper

from widerperson.plugin.runner.loop import PedestrianTrainLoop


class Line(BaseModel):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.ones(()))

    def forward(self, inputs, mode):
        return dict(loss=(self.slope * torch.stack(inputs)).square().mean())


def test_a_batch_in_unequal_parts_takes_the_step_of_the_whole():
    model = Line()
    loop = PedestrianTrainLoop.__new__(PedestrianTrainLoop)
    optimiser = OptimWrapper(torch.optim.SGD(model.parameters(), lr=0.125))
    loop._runner = SimpleNamespace(model=model, optim_wrapper=optimiser)
    logged = loop._step_in_parts(dict(inputs=list(torch.tensor([1.0, 1.0, 2.0]))), size=2)
    # The mean square is 2, and its gradient 4.
    torch.testing.assert_close((logged["loss"].item(), model.slope.item()), (2.0, 0.5))
