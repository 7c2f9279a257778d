"""The nets that a drafted job can get, each with the way to train it."""

from singa.engine.arrays import Shape
from singa_cli.actions.init.draft import Draft, clamp


def use_convolutions(draft: Draft, shape: Shape) -> None:
    """`shape` is (H, W, C)."""
    side = min(shape[:2])
    draft.set_batch_size(32 if draft.samples < 10_000 else 128)
    if side >= 16:
        # Grey sets are often digits or letters, which a mirror would spoil.
        flip = ", flip]  # remove flip if left and right matter" if shape[2] == 3 else "]"
        draft.data.append(f"augment: [{{type: random_crop, padding: {side // 12}, border: reflect}}{flip}")
    stages = clamp(side.bit_length() - 2, 1, 4)
    layers = []
    for stage in range(stages):
        layers += ["max_pool"] * bool(stage)
        layers += [f"{{type: conv, filters: {min(32 << stage, 256)}, padding: 1, bias: false}}", "batch_norm", "relu"]
    # Small pictures tend to be aligned, so that where a thing lies says something.
    layers += ["flatten" if side < 32 else "global_avg_pool", "{type: dropout, rate: 0.2}", "dense"]
    epochs = clamp(400_000 / draft.samples, 5, 30)
    draft.notes.append(f"The net is a small convolutional one, which trains from scratch for {epochs} epochs.")
    listed = "".join(f"    - {layer}\n" for layer in layers)
    draft.blocks.insert(0, f"net:\n  layers:\n{listed}\n{_from_scratch(epochs)}")


def _from_scratch(epochs: int) -> str:
    return f"""\
updater:
  type: adamw
  learning_rate: 3e-3
  weight_decay: 0.05
  schedule: {{type: cosine, warmup_epochs: 1}}

train:
  epochs: {epochs}
"""
