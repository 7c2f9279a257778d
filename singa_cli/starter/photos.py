"""Drafts for photos. They are listed and a few are measured; training decodes and checks them all."""

from pathlib import Path

import numpy as np

from singa.datasets.examples import Request
from singa.datasets.photos.reading import USUAL_SIDE, list_photos, probed_sizes
from singa.datasets.spec import DataSpec
from singa.engine.errors import SingaError, UserError
from singa_cli.starter.draft import Draft, clamp
from singa_cli.starter.nets import WEIGHTS, use_convolutions, use_pretrained

_SCRATCH_SIDE = 64


def draft_for_photos(spec: DataSpec) -> Draft:
    listings = list_photos(Path(spec.source), Request(spec))
    train = listings.get("train")
    if train is None or train.answers is None:
        raise UserError(f"{spec.source} holds no training photos, only {' and '.join(listings)} photos.")
    sizes = np.array(probed_sizes(train.paths))
    if not len(sizes):
        raise UserError(f"{train.paths[0]} is not a picture that can be decoded, nor are the others that were tried.")
    draft = Draft.of(train.answers, "photo")
    draft.keep_settings(spec)
    if "validation" in listings:
        draft.notes.append(f"The source's own {len(listings['validation'].paths):,} validation photos are used.")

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
    return draft


def _obstacle_to_pretrained() -> str | None:
    """Fetches the weights now, so that the job is known to run."""
    from singa_cli.pretrained import fetch_pretrained

    try:
        fetch_pretrained(WEIGHTS)
    except SingaError as error:
        return " ".join(str(error).split())
    return None
