"""Resizing, one axis at a time."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import UserError
from singa.engine.formats.onnx.imported.call import Call, operator
from singa.engine.formats.onnx.imported.folding import require_room
from singa.engine.formats.onnx.imported.tensor import Tensor, apply, taken
from singa.engine.graph.expression import where
from singa.engine.graph.resampling import Kernel, cubic, interpolation, linear, resampled

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize", "Upsample", static=(1, 2, 3), folds=False)
def _resize(call: Call) -> Tensor:
    source, is_old = call.tensor(), call.node.op_type == "Upsample" or call.opset < 11
    axes = [source.axis(axis) for axis in call.get("axes", range(source.ndim))]
    region: list[float] = (not is_old and call.known(1, "roi")) or [0.0] * len(axes) + [1.0] * len(axes)
    mode, outside = call.get("mode", "nearest"), call.get("extrapolation_value", 0)
    mapping = call.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    rounding = _ROUNDINGS[call.get("nearest_mode", "floor" if is_old else "round_prefer_floor")]
    kernels: dict[str, Kernel] = {"cubic": partial(cubic, sharpness=call.get("cubic_coeff_a", -0.75)), "linear": linear}
    kernel = None if mode == "nearest" else kernels[mode]
    smooths, repeats_edge, misses = call.get("antialias", 0), not call.get("exclude_outside", 0), []
    for place, (axis, (scale, count)) in enumerate(zip(axes, _sizes(call, axes, is_old), strict=True)):
        length = source.shape[axis]
        require_room(16 * count * (length if kernel else 1), "its table of weights")
        places = _places(mapping, length, scale, count, region[place :: len(axes)])
        if mapping == "tf_crop_and_resize":
            misses.append(((places < 0) | (places > length - 1)).reshape(-1, *[1] * (source.ndim - 1 - axis)))
        if kernel is None:
            source = taken(source, axis, rounding(places).clip(0, length - 1).astype(np.int64))
        elif count != length or (places != np.arange(length)).any():
            matrix = interpolation(length, places, kernel, max(1, 1 / scale) if smooths else 1, repeats_edge)
            source = source.resized(resampled(source.around(axis), 1, matrix), axis, count)
    for miss in misses:
        source = apply(lambda x, is_outside: where(is_outside, outside, x), source, miss)
    return source


def _sizes(call: Call, axes: list[int], is_old: bool) -> list[tuple[float, int]]:
    """Each axis's scale and new length."""
    lengths, policy = [call.shape(0)[axis] for axis in axes], call.get("keep_aspect_ratio_policy", "stretch")
    if not (counts := call.known(3, "sizes")):
        scales = call.known(1 if is_old else 2, "scales")
        counts = [
            math.floor(np.float32(length) * np.float32(scale)) for length, scale in zip(lengths, scales, strict=True)
        ]
    else:
        scales = [count / length for count, length in zip(counts, lengths, strict=True)]
        if policy != "stretch":
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            counts = [int(scales[0] * length + 0.5) for length in lengths]
    if min(counts) < 1:
        raise UserError("it leaves nothing of an axis.")
    return list(zip(scales, counts, strict=True))


def _places(mapping: str, length: int, scale: float, count: int, region: list[float]) -> Array:
    """Where the new elements lie among the old."""
    new, exact, (start, end) = np.arange(count), scale * length, region
    centred = (new + 0.5) / scale - 0.5
    shares = new / max(count - 1, 1)
    mappings = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + length / 2 * (1 - count / exact),
        "pytorch_half_pixel": centred if count > 1 else np.zeros(1),
        "tf_half_pixel_for_nn": centred + 0.5,
        "asymmetric": new / scale,
        "align_corners": new * (length - 1) / max(count - 1, 1),
        "tf_crop_and_resize": (start + (shares if count > 1 else shares + 0.5) * (end - start)) * (length - 1),
    }
    return np.asarray(mappings[mapping])
