"""The net for rows of numbers and categories, and for a forecast. One recipe serves all, scaled by the row count."""

import math

from singa.engine.text import counted
from singa_cli.actions.init.draft import Draft, clamp

_FEWEST_TO_VALIDATE, _FEW_ROWS, _MOST_FOR_TABM, _MANY_ROWS = 20, 8000, 25_000, 200_000
_MOST_EMBEDDED = 128
_RATE = 0.01
_RARE = 0.1


def use_table_net(draft: Draft, width: int) -> None:
    """`width` counts a sample's columns or numbers."""
    rows, plain = draft.samples, ", number_units: 0" * (width > _MOST_EMBEDDED)
    batch_size = draft.set_batch_size(32 if rows < 600 else 128 if rows < _MANY_ROWS else 1024)
    if rows * max(1, width / _MOST_EMBEDDED) < _MOST_FOR_TABM:
        name, net = "TabM", f"{{type: tabm, ensemble: 8, dropout: {0.2 if rows < _FEW_ROWS else 0.1}{plain}}}"
        epochs = clamp(100_000 / rows, 40, 100)
    else:
        ensemble = 3 if rows < _MANY_ROWS else 1
        name, net, epochs = "RealMLP", f"{{type: realmlp, ensemble: {ensemble}{plain}}}", clamp(800_000 / rows, 10, 40)
    draft.notes.append(f"The net is {name}, which trains for up to {counted(epochs, 'epoch')}.")
    # The weights forget within about a third of the run.
    decay = min(0.3, 3 * batch_size / (_RATE * epochs * rows))
    draft.blocks[:] = [block for block in draft.blocks if not block.startswith("metrics")]
    stopping = f"  early_stopping: {{patience: {max(10, epochs * 2 // 3)}}}" * (rows >= _FEWEST_TO_VALIDATE)
    draft.blocks[:0] = [
        f"""\
net:
  model: {net}  # a larger ensemble is a little better, and slower

updater:
  type: adamw
  learning_rate: {_RATE}
  beta2: 0.99
  weight_decay: {round(decay, 1 - math.floor(math.log10(decay)))}
  schedule: {{type: cosine, warmup_epochs: 1}}
  ema: 0.995

train:
  epochs: {epochs}
{stopping}
""",
        *(_judging(draft) if stopping else ()),
    ]


def _judging(draft: Draft) -> list[str]:
    sizes, target = draft.class_sizes, draft.targets[0]
    blocks = ["snapshot:\n  best_metric: loss  # the steadiest figure"]
    if len(draft.targets) > 1 or not target.has_one_class:
        return blocks + ["metrics: [rmse, mae, r2]"] * (len(draft.targets) == 1 and not target.has_classes)
    metrics = ["accuracy", *["f1"] * draft.has_unequal_classes]
    if sizes is not None and len(target.outputs) == 2:
        metrics += ["auc", *["average_precision"] * draft.has_unequal_classes]
        if min(sizes) < _RARE * sum(sizes):
            draft.notes.append("One class is rare, so the probability from which it is the answer is chosen too.")
            blocks.append("evaluation:\n  threshold: auto  # or a probability")
    return [*blocks, f"metrics: [{', '.join(metrics)}]"]
