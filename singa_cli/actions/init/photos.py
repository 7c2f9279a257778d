"""The size and the net for photos."""

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import SingaError, UserError
from singa.engine.nn.net import Model, is_onnx
from singa.engine.text import counted
from singa_cli.actions.init.draft import Draft, clamp
from singa_cli.actions.init.nets import use_convolutions
from singa_cli.store.published import PublishedModel

FEATURES = "hf:facebook/dinov2-small"
_PATCH, _LEAST_SIDE, _MOST_SIDE, _SCRATCH_SIDE = 14, 112, 224, 64
_FULL_SIZE_PHOTOS = 4000
"""Up to so many, a CPU computes features at the largest size in a few minutes."""
_ENOUGH_TO_TUNE = 2000


def use_photos(draft: Draft, sizes: Array, model: str | None) -> None:
    """`sizes` are the widths and heights of some."""
    short_side, is_long = int(np.median(sizes.min(axis=1))), np.median(sizes.max(axis=1) / sizes.min(axis=1)) >= 2
    if model:
        use_chosen_model(draft, model)
        return
    obstacle, has_gpu = _obstacle_to(FEATURES), _has_gpu()
    # Enlarging costs time and adds no detail, but the net needs some patches to work with.
    most = _MOST_SIDE if has_gpu else _MOST_SIDE * (_FULL_SIZE_PHOTOS / draft.samples) ** 0.5
    side = _PATCH * clamp(min(short_side, most) / _PATCH, _LEAST_SIDE // _PATCH, _MOST_SIDE // _PATCH)
    side = min(short_side, _SCRATCH_SIDE) if obstacle else side
    draft.notes.append(f"Photos are {'padded' if is_long else 'cropped'} to a square of {side} pixels.")
    draft.set("image_size", side, f"a typical photo has {short_side:,} pixels on its shorter side")
    draft.set("fit", "pad" if is_long else "crop", "crop, pad or stretch")
    if obstacle:
        draft.notes.append(f"There are no pretrained weights, which would be far more accurate. {obstacle}")
        use_convolutions(draft, (side, side, 3))
    elif has_gpu and draft.samples >= _ENOUGH_TO_TUNE:
        _tune_whole(draft, FEATURES, "head", "5e-5")
        draft.notes.append("For far less time, add `freeze: [embeddings, transformer, norm]` and remove `augment`.")
    else:
        _train_head(draft)


def _train_head(draft: Draft) -> None:
    batch_size = draft.set_batch_size(32 if draft.samples < 5_000 else 256)
    draft.set("validation", "none", "nothing is chosen by it, so those photos train too")
    epochs = clamp(400 * batch_size / draft.samples, 10, 40)
    draft.notes += [
        "The net is the pretrained DINOv2-small, frozen, with a new head. Its features are computed once, and cached.",
        f"For less time, lower image_size in steps of {_PATCH}: half the side takes a quarter.",
        "For more accuracy, raise it, or take hf:facebook/dinov2-base at four times the time.",
        "With thousands of photos and a GPU, remove `freeze` and set the rate to 5e-5.",
    ]
    draft.set_net(
        FEATURES,
        f"""\
  freeze: [embeddings, transformer, norm]

updater:
  type: adamw
  learning_rate: 1e-3
  weight_decay: 1
  schedule: cosine

train:
  epochs: {epochs}

evaluation:
  every_epochs: 0

snapshot:
  every_epochs: {epochs}
""",
    )


def use_chosen_model(draft: Draft, model: str) -> None:
    """It keeps its own size and framing."""
    if not Model.is_location(model):
        raise UserError(
            f"--model takes hf:OWNER/MODEL, a hub folder or an .onnx file. Set net.model to {model} instead."
        )
    if is_onnx(model):
        _tune_whole(draft, model, None, "1e-4")
        return
    published = PublishedModel(model)
    if published.reads_tokens:
        raise UserError(f"{model} reads text, and these are pictures.")
    published.shards()
    layers = published.family.layers("head")
    is_transformer = any(layer.name == "transformer" for layer in layers)
    _tune_whole(draft, model, layers[-1].name, "5e-5" if is_transformer else "5e-4")


def _tune_whole(draft: Draft, model: str, head: str | None, rate: str) -> None:
    draft.set_batch_size(16 if draft.samples < 5_000 else 64)
    draft.data.append("augment: [flip]  # remove it if left and right matter, as in text")
    epochs = clamp(2250 / draft.samples, 4, 20)
    draft.notes.append(f"The net is the pretrained {model}, tuned whole for {counted(epochs, 'epoch')}.")
    heads = f"{head}{', joined' * draft.has_columns}"
    draft.set_net(
        model,
        f"""
updater:
  type: adamw
  learning_rate: {rate}
  layer_decay: 0.9  # earlier layers change less
  schedule: {{type: cosine, warmup_epochs: 0.5}}
{f"  groups: [{{match: [{heads}], learning_rate_multiplier: 20}}]" * bool(head)}

train:
  epochs: {epochs}
""",
    )


def _obstacle_to(model: str) -> str | None:
    """Fetches the weights now, so that the job is known to run."""
    try:
        PublishedModel(model).shards()
    except SingaError as error:
        return " ".join(str(error).split())
    return None


def _has_gpu() -> bool:
    from singa.engine.devices import report_devices

    return any(report.usable for report in report_devices("cuda"))
