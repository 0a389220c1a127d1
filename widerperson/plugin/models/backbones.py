"""VGG-16 and ResNet from torchvision, cut into a backbone and the layers that run on each RoI."""

from collections.abc import Mapping, Sequence

import torchvision
from mmdet.registry import MODELS
from torch import Tensor, nn

from widerperson.errors import InputError
from widerperson.plugin.models.imagenet import ImageNetPart

_VGG_CONV3, _VGG_POOL4, _VGG_POOL5 = 10, 23, 30  # positions in torchvision's `features`


def is_dilated(stride: int) -> bool:
    if stride not in (8, 16):
        raise InputError(f"model.backbone.stride is {stride!r}; expected 8 or 16.")
    return stride == 8


@MODELS.register_module()
class DilatedVGG16(ImageNetPart):
    """conv1 to conv5, with conv1 and conv2 frozen. At stride 8, pool4 goes and conv5 is dilated."""

    def __init__(self, stride: int) -> None:
        super().__init__()
        vgg = torchvision.models.vgg
        self.features = vgg.make_layers(vgg.cfgs["D"])[:_VGG_POOL5]
        self.features[:_VGG_CONV3].requires_grad_(False)
        if is_dilated(stride):
            self.features[_VGG_POOL4] = nn.Identity()
            for layer in self.features[_VGG_POOL4:]:
                if isinstance(layer, nn.Conv2d):
                    layer.dilation = layer.padding = (2, 2)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.features(images),)


@MODELS.register_module()
class VGG16RoILayers(ImageNetPart):
    """fc6 and fc7, from (rois, 512, 7, 7) to (rois, 4096), with no dropout."""

    # Each layer's name in torchvision, and in timm, where it is a convolution.
    _SOURCES = (
        ("fc6", "classifier.0", "pre_logits.fc1"),
        ("fc7", "classifier.3", "pre_logits.fc2"),
    )

    def __init__(self) -> None:
        super().__init__()
        self.fc6 = nn.Linear(512 * 7 * 7, 4096)
        self.fc7 = nn.Linear(4096, 4096)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.fc7(self.fc6(pooled.flatten(1)).relu()).relu()

    def select(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name.replace(source, layer): value.flatten(1) if value.ndim > 2 else value
            for layer, *sources in self._SOURCES
            for source in sources
            for name, value in weights.items()
            if name.startswith(f"{source}.")
        }


class _ResNetPart(ImageNetPart):
    """Some of a ResNet's top-level layers."""

    def __init__(self, depth: int, layers: Sequence[str], frozen_norm: bool) -> None:
        super().__init__()
        if depth not in (18, 34, 50, 101, 152):
            raise InputError(f"ResNet has no depth {depth!r}; expected 18, 34, 50, 101 or 152.")
        resnet = torchvision.models.get_model(f"resnet{depth}", zero_init_residual=True)
        for name in layers:
            self.add_module(name, resnet.get_submodule(name))
        if frozen_norm:
            self.freeze_norms()


@MODELS.register_module()
class DilatedResNet(_ResNetPart):
    """A ResNet up to the last of `out_stages`, which are numbered as in its paper: conv2 to conv5.

    At `stride=8`, conv4 does not down-sample, and each convolution that came after the
    down-sampling is dilated by 2. Every second cell of its output is then the stride-16 output.
    `frozen` fixes all batch norms, as fine-tuning at a batch of 2 needs, and the stages from conv1
    to `frozen_to`.
    """

    def __init__(
        self,
        depth: int,
        stride: int = 16,
        out_stages: Sequence[int] = (4,),
        frozen: bool = True,
        frozen_to: int = 2,
    ) -> None:
        stages = [f"layer{stage - 1}" for stage in range(2, max(out_stages) + 1)]
        super().__init__(depth, ["conv1", "bn1", "relu", "maxpool", *stages], frozen_norm=frozen)
        self._outputs = [f"layer{stage - 1}" for stage in out_stages]
        for name in ["conv1", *stages][:frozen_to]:
            self.get_submodule(name).requires_grad_(not frozen)
        if is_dilated(stride):
            self._dilate([self.get_submodule(name) for name in stages[2:]])

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features, outputs = images, []
        for name, layer in self.named_children():
            features = layer(features)
            if name in self._outputs:
                outputs.append(features)
        return tuple(outputs)

    @staticmethod
    def _dilate(conv4_onwards: list[nn.Module]) -> None:
        for stage in conv4_onwards:
            for conv in (m for m in stage.modules() if isinstance(m, nn.Conv2d)):
                if stage is conv4_onwards[0] and conv.stride == (2, 2):
                    conv.stride = (1, 1)
                elif conv.kernel_size == (3, 3):
                    conv.dilation = conv.padding = (2, 2)


@MODELS.register_module()
class ResNetRoILayers(_ResNetPart):
    """conv5, unchanged, and the average over its cells: (rois, channels)."""

    def __init__(self, depth: int) -> None:
        super().__init__(depth, ["layer4"], frozen_norm=True)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.get_submodule("layer4")(pooled).mean(dim=(2, 3))
