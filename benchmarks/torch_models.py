"""PyTorch's versions of singa's named models."""

import importlib.util
from importlib.metadata import version

import torch
from torch import nn


def conv_norm(inputs, outputs, kernel, stride=1, padded=True):
    padding = kernel // 2 if padded else 0
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs)]


def relu():
    return nn.ReLU(inplace=True)


class Residual(nn.Module):
    def __init__(self, layers, shortcut, rectified):
        super().__init__()
        self.layers, self.shortcut, self.rectified = nn.Sequential(*layers), nn.Sequential(*shortcut), rectified

    def forward(self, x):
        total = self.layers(x).add_(self.shortcut(x))
        return torch.relu_(total) if self.rectified else total


def mlp():
    return [nn.Flatten(), nn.Linear(784, 100), relu(), nn.Linear(100, 10)]


def cnn():
    return [
        *(nn.Conv2d(1, 20, 5), relu(), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), relu(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), relu(), nn.Linear(500, 10)),
    ]


def alexnet():
    return [
        *(nn.Conv2d(3, 64, 11, 4, 2), relu(), nn.MaxPool2d(2), nn.Conv2d(64, 192, 5, 1, 2), relu(), nn.MaxPool2d(2)),
        *(nn.Conv2d(192, 384, 3, 1, 1), relu(), nn.Conv2d(384, 256, 3, 1, 1), relu()),
        *(nn.Conv2d(256, 256, 3, 1, 1), relu(), nn.MaxPool2d(2), nn.AvgPool2d(3, 2), nn.Flatten()),
        *(nn.Dropout(), nn.Linear(1024, 4096), relu(), nn.Dropout(), nn.Linear(4096, 4096), relu()),
        nn.Linear(4096, 1000),
    ]


def resnet(stem, depths, bottleneck, classes):
    blocks, inputs = [], 64
    for stage, depth in enumerate(depths):
        for place in range(depth):
            width, stride = 64 << stage, 2 if stage and not place else 1
            outputs = 4 * width if bottleneck else width
            if bottleneck:
                layers = [*conv_norm(inputs, width, 1), relu(), *conv_norm(width, width, 3, stride), relu()]
                layers += conv_norm(width, outputs, 1)
            else:
                layers = [*conv_norm(inputs, width, 3, stride), relu(), *conv_norm(width, width, 3)]
            shortcut = [] if inputs == outputs else conv_norm(inputs, outputs, 1, stride)
            blocks.append(Residual(layers, shortcut, rectified=True))
            inputs = outputs
    return [*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)]


def resnet18_cifar():
    return resnet([*conv_norm(3, 64, 3), relu()], (2, 2, 2, 2), False, 10)


def resnet50():
    return resnet([*conv_norm(3, 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1)], (3, 4, 6, 3), True, 1000)


def separable(inputs, outputs):
    return [nn.Conv2d(inputs, inputs, 3, 1, 1, groups=inputs, bias=False), *conv_norm(inputs, outputs, 1)]


def xception():
    net, inputs = [*conv_norm(3, 32, 3, 2, padded=False), relu(), *conv_norm(32, 64, 3), relu()], 64
    for number, widths in enumerate([(128, 128), (256, 256), (728, 728), *[(728, 728, 728)] * 8, (728, 1024)]):
        layers = []
        for before, after in zip((inputs, *widths), widths, strict=False):
            # The first ReLU shares its input with the shortcut.
            layers += [nn.ReLU(inplace=bool(layers)), *separable(before, after)]
        shortcut = []
        if len(widths) == 2:
            layers = [*layers[0 if number else 1 :], nn.MaxPool2d(3, 2, 1)]
            shortcut = conv_norm(inputs, widths[-1], 1, 2)
        net.append(Residual(layers, shortcut, rectified=False))
        inputs = widths[-1]
    net += [*separable(1024, 1536), relu(), *separable(1536, 2048), relu()]
    return [*net, nn.MaxPool2d(10, 1), nn.Flatten(), nn.Linear(2048, 1000)]


class Unet(nn.Module):
    def __init__(self, widths=(16, 32, 64, 128)):
        super().__init__()

        def twice(inputs, outputs):
            return nn.Sequential(*conv_norm(inputs, outputs, 3), relu(), *conv_norm(outputs, outputs, 3), relu())

        self.down = nn.ModuleList(map(twice, (3, *widths), widths))
        self.narrow = nn.ModuleList(nn.Conv2d(2 * width, width, 1) for width in widths[-2::-1])
        self.up = nn.ModuleList(twice(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x):
        skips = []
        for stage in self.down:
            skips.append(stage(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            x = stage(torch.cat([nn.functional.interpolate(narrow(x), scale_factor=2), skips.pop()], 1))
        return self.head(x)


def from_timm(name):
    return lambda: [beside_torchvision("timm").create_model(name)]


def beside_torchvision(module):
    """A torchvision for CUDA loads beside a PyTorch for the CPU only once its compiled ops have names."""
    if "+cpu" in torch.__version__ and importlib.util.find_spec("torchvision") and "+" not in version("torchvision"):
        for op in ("nms", "qnms"):
            torch.library.define(f"torchvision::{op}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
    return importlib.import_module(module)


# The layers, a sample's shape, and the number of classes.
MODELS = {
    "mlp": (mlp, (1, 28, 28), 10),
    "cnn": (cnn, (1, 28, 28), 10),
    "resnet18-cifar": (resnet18_cifar, (3, 32, 32), 10),
    "resnet50": (resnet50, (3, 224, 224), 1000),
    "alexnet": (alexnet, (3, 224, 224), 1000),
    "xception": (xception, (3, 299, 299), 1000),
    "unet": (lambda: [Unet()], (3, 96, 96), 2),
    "mobilenetv3": (from_timm("mobilenetv3_large_100"), (3, 224, 224), 1000),
    "efficientnet": (from_timm("efficientnet_b0"), (3, 224, 224), 1000),
}
