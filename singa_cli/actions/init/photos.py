"""The size and the net for photos."""

import numpy as np

from singa.datasets.resize_rule import USUAL_SIDE
from singa.engine.arrays import Array
from singa.engine.errors import SingaError
from singa_cli.actions.init.draft import Draft, clamp
from singa_cli.actions.init.nets import WEIGHTS, use_convolutions, use_pretrained

_SCRATCH_SIDE = 64


def use_photos(draft: Draft, sizes: Array) -> None:
    """`sizes` are the widths and heights of some."""
    short_side = int(np.median(sizes.min(axis=1)))
    obstacle = _obstacle_to_pretrained()
    # Enlarging costs time and adds no detail, but the pretrained net shrinks a picture 32 times and needs some room.
    side = min(short_side, _SCRATCH_SIDE) if obstacle else clamp(short_side // 32 * 32, 128, USUAL_SIDE)
    is_long = np.median(sizes.max(axis=1) / sizes.min(axis=1)) >= 2
    draft.notes.append(f"Photos are {'padded' if is_long else 'cropped'} to a square of {side} pixels.")
    draft.set("image_size", side, f"a typical photo has {short_side:,} pixels on its shorter side")
    draft.set("fit", "pad" if is_long else "crop", "crop, pad or stretch")
    if obstacle:
        draft.notes.append(f"There are no pretrained weights, which would be far more accurate. {obstacle}")
        use_convolutions(draft, (side, side, 3))
    else:
        use_pretrained(draft)


def _obstacle_to_pretrained() -> str | None:
    """Fetches the weights now, so that the job is known to run."""
    from singa_cli.store.hub import fetch_pretrained

    try:
        fetch_pretrained(WEIGHTS)
    except SingaError as error:
        return " ".join(str(error).split())
    return None
