"""The nets that make pictures or rebuild rows."""

import math

import numpy as np

from singa.datasets.sources.base import Survey
from singa.engine.arrays import Array
from singa.engine.text import counted
from singa_cli.actions.init.draft import Draft, clamp

_MOST_NATIVE_SIDE, _TILE, _MOST_SIDE = 1024, 256, 256
_PIXELS_TO_SEE = 10**8
"""About a minute and a half on two cores."""
_MOST_DENSE_VALUES = 4096


def _adamw(rate: str, epochs: int) -> str:
    schedule = "{type: cosine, warmup_epochs: 1}"
    return f"\nupdater:\n  type: adamw\n  learning_rate: {rate}\n  schedule: {schedule}\n\ntrain:\n  epochs: {epochs}"


def use_unet(draft: Draft, sizes: Array, model: str | None) -> None:
    """`sizes` are widths and heights. Pictures of one size keep their scale, and larger ones train on crops."""
    width, height = np.median(sizes, axis=0).tolist()
    most = _MOST_NATIVE_SIDE if (sizes == sizes[0]).all() else _MOST_SIDE
    sides = [max(8, round(side * min(1, most / max(width, height)))) for side in (height, width)]
    tile = [min(side, _TILE) for side in sides]
    draft.set("image_size", sides, "height and width")
    draft.set_batch_size(8)
    crop = f"{{type: random_crop, size: {tile}}}, " * (tile != sides)
    draft.data.append(f"augment: [{crop}flip]  # add {{type: flip, direction: vertical}} if there is no up and down")
    epochs = clamp(_PIXELS_TO_SEE / (draft.samples * math.prod(tile)), 15, 100)
    net = f"a U-Net on the pretrained {model}" if model else "a small U-Net from scratch"
    draft.notes.append(f"The net is {net}, which trains for {counted(epochs, 'epoch')}.")
    draft.notes += (
        [] if model else ["For photos of the everyday world, --model hf:timm/resnet18.a1_in1k starts from more."]
    )
    draft.set_net(
        model or "unet", "\nloss: {type: dice, cross_entropy: 1}\n" + _adamw("1e-3" if model else "5e-3", epochs)
    )


def use_unlabelled(draft: Draft, survey: Survey) -> None:
    shape = survey.shape or (len(survey.columns),)
    batch_size = draft.set_batch_size(64)
    if not draft.targets[0].has_answers:
        epochs = clamp(25_000 * batch_size / draft.samples, 5, 1000)
        draft.notes.append(
            f"The net is a GAN of dense layers, which suits small pictures. It trains for {epochs} epochs."
        )
        draft.set_net(
            "gan",
            f"\nupdater: {{type: adam, learning_rate: 4e-4, beta1: 0.5, ema: 0.999}}\n\ntrain:\n  epochs: {epochs}",
        )
        return
    size, epochs = math.prod(shape), clamp(5000 * batch_size / draft.samples, 5, 100)
    keys = f"hidden: [{clamp(8 * size, 32, 256)}], code: {clamp(size / 3, 1, 16)}"
    keys = (
        "convolutional: true, hidden: [32, 64, 64], code: 8" if len(shape) == 3 and size > _MOST_DENSE_VALUES else keys
    )
    draft.notes.append(
        f"The net is an auto-encoder, which trains for {epochs} epochs. `predict` gives each sample's error."
    )
    draft.blocks.insert(0, f"net:\n  model: {{type: autoencoder, {keys}}}\n{_adamw('2e-3', epochs)}")
