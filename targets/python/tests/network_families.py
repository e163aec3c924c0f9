"""Networks from torch, torchvision, timm, MONAI and pytorch-tcn, at sizes for microcontrollers."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import torch
from comparison import Wired
from torch import Tensor, nn


class Family(NamedTuple):
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    """That of one input, without the batch."""
    most_glue: float = 0.25
    most_flash: float = math.inf

    def inputs(self, count: int) -> Tensor:
        """Noise around a level that differs with each sample and channel."""
        levels = torch.randn(count, self.shape[0], *[1] * (len(self.shape) - 1))
        return levels + torch.randn(count, *self.shape)

    def settled(self) -> nn.Module:
        """The network with random weights, and the statistics that its norms would have learned."""
        model = self.build()
        for norm in model.modules():
            if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
                # Some start at zero, which would switch their blocks off.
                nn.init.uniform_(norm.weight, 0.25, 0.75)
                nn.init.uniform_(norm.bias, 0, 0.5)
        torch.optim.swa_utils.update_bn([self.inputs(32)], model)
        return model.eval()


def _made(path: str, *args: Any, **kwargs: Any) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)(*args, **kwargs)


def _maker(path: str, *args: Any, **kwargs: Any) -> Callable[[], nn.Module]:
    return partial(_made, path, *args, **kwargs)


def _resnet() -> Any:
    block = import_module("timm.models.resnet").BasicBlock
    sizes = {"layers": (1, 1, 1, 1), "channels": (16, 32, 64, 64), "num_classes": 10}
    return _made("timm.models.resnet.ResNet", block, **sizes)


def _pre_activation_resnet() -> Any:
    norm = import_module("timm.layers").BatchNormAct2d
    sizes = {"channels": (64, 128, 256), "stem_chs": 16, "num_classes": 10}
    return _made("timm.models.resnetv2.ResNetV2", (1, 1, 1), norm_layer=norm, **sizes)


def _detector() -> nn.Module:
    """A feature pyramid on MobileNetV2, with SSDLite's heads. The boxes stay encoded."""
    features = _made("torchvision.models.mobilenet_v2", width_mult=0.35).features
    pyramid = _made("torchvision.ops.FeaturePyramidNetwork", [16, 32], 32)
    head = _made(
        "torchvision.models.detection.ssdlite.SSDLiteHead", [32, 32], [3, 3], 4, nn.BatchNorm2d
    )

    def wiring(early: Any, late: Any, pyramid: Any, head: Any, x: Tensor) -> Any:
        fine = early(x)
        boxes, scores = head(list(pyramid({"fine": fine, "coarse": late(fine)}).values())).values()
        return boxes, scores.softmax(-1)

    return Wired(wiring, features[:7], features[7:14], pyramid, head)


def _recurrent(kind: Any) -> nn.Module:
    layers = kind(8, 32, batch_first=True), nn.Linear(32, 4)
    return Wired(lambda recurrent, head, x: head(recurrent(x)[0][:, -1]), *layers)


def _causal_transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(16)
    return Wired(
        lambda encoder, head, x: head(encoder(x, mask, is_causal=True)).log_softmax(-1),
        *(nn.TransformerEncoder(layer, 2), nn.Linear(64, 10)),
    )


_IMAGE = (3, 64, 64)
_VIT: dict[str, Any] = {
    "img_size": 32,
    "patch_size": 8,
    "embed_dim": 64,
    "depth": 2,
    "num_heads": 2,
}
# Until it is trained, its class token is far smaller than one step of the patches beside it.
_VIT |= {"global_pool": "avg"}

FAMILIES = {
    "mobilenet_v1": Family(
        _maker(
            "timm.models.efficientnet._gen_mobilenet_v1", "mobilenetv1_100", 0.25, num_classes=10
        ),
        _IMAGE,
    ),
    "mobilenet_v2": Family(
        _maker("torchvision.models.mobilenet_v2", width_mult=0.35, num_classes=10), _IMAGE
    ),
    "mobilenet_v3": Family(
        _maker("torchvision.models.mobilenet_v3_small", width_mult=0.5, num_classes=10), _IMAGE
    ),
    "resnet": Family(_resnet, _IMAGE),
    "pre_activation_resnet": Family(_pre_activation_resnet, _IMAGE),
    "densenet": Family(
        _maker("torchvision.models.DenseNet", 12, (2, 2, 2), 24, num_classes=10), _IMAGE
    ),
    "unet": Family(
        _maker("monai.networks.nets.UNet", 2, 1, 2, (16, 32, 64), (2, 2), num_res_units=2),
        (1, 32, 32),
    ),
    "basic_unet": Family(
        _maker("monai.networks.nets.BasicUNet", 2, 1, 2, (16, 16, 32, 32, 64, 16)), (1, 32, 32)
    ),
    "detector": Family(_detector, _IMAGE),
    "autoencoder": Family(
        _maker("monai.networks.nets.AutoEncoder", 2, 1, 1, (16, 32, 64), (2, 2, 2)), (1, 32, 32)
    ),
    "temporal": Family(_maker("pytorch_tcn.TCN", 6, [32, 32, 32], 3), (6, 64)),
    "gru": Family(partial(_recurrent, nn.GRU), (32, 8), 0.5),
    "lstm": Family(partial(_recurrent, nn.LSTM), (32, 8), 0.5, most_flash=12_000),
    "transformer": Family(_causal_transformer, (16, 64), 0.5),
    "vision_transformer": Family(
        _maker("timm.models.VisionTransformer", num_classes=10, **_VIT), (3, 32, 32), 0.5
    ),
}
