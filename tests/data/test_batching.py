"""Training batches and augmentations, judged by the pixels that the reference device makes of them."""

import dataclasses
import threading

import numpy as np
import pytest
from PIL import Image, ImageOps
from pydantic import ValidationError

from singa.datasets.augment import Augmentation, effects
from singa.datasets.pipeline.batches import TrainingBatches
from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.prefetch import ITEMS_AHEAD
from singa.datasets.samples import Samples
from singa.datasets.spec import DataSpec
from singa.engine.devices.reference.feeding import gather
from singa.engine.errors import RunError, UserError
from singa.engine.graph.ops.feeding import Placement
from singa.engine.trainer.heads import Head
from support.data import only

COUNT, BATCH = 33, 8
PICTURES = np.random.default_rng(0).integers(1, 256, (COUNT, 8, 10, 3), np.uint8)
OWN_CLASSES = np.arange(COUNT)
PLACING = [{"type": "random_crop", "padding": 2, "border": "reflect"}, "flip", "cutout"]
EVERYTHING = ["random_resized_crop", "rotation", "color_jitter", "rand_augment", *PLACING, "mixup", "cutmix"]


@pytest.fixture
def feed(tmp_path):
    def feed(places=range(BATCH), limit=2**30, seed=0, x=PICTURES, y=OWN_CLASSES, batch=BATCH, wrap=None, **keys):
        np.savez(tmp_path / "data.npz", x=x, y=y)
        spec = DataSpec(source=str(tmp_path / "data.npz"), **{"validation": "none", "test": "none"} | keys)
        data = open_dataset(spec)
        if wrap:
            data = dataclasses.replace(data, train=dataclasses.replace(data.train, samples={"x": wrap}))
        batches = TrainingBatches(data, spec, seed, batch, np.array(places), limit)
        batches.shape = data.preprocessing.inputs[0].sample_shape
        batches.target = data.preprocessing.targets[0]
        return batches

    return feed


def pixels(batches, store, placements):
    taken = gather(store, placements, (len(placements), *batches.shape), batches.border).astype(float)
    for picture, (top, bottom, left, right) in zip(taken, placements[:, Placement.CUT_TOP :], strict=True):
        picture[top:bottom, left:right] = -1
    return taken


def dense(rows, classes):
    """What a target's rows stand for."""
    if "expected" in rows:
        return rows["expected"]
    marks, share = {name: rows[name] == np.arange(classes) for name in rows}, rows.get("share", 0)
    return marks["class"] * (1 - share) + marks.get("other", 0) * share


def own_targets(batches, chunk, step):
    whole, mixes, target = only(chunk.targets)[step], chunk.mixes, batches.target
    partners = (whole[mixes.places[step]], mixes.shares[step]) if mixes else ()
    return dense(Head(target, target.usual_loss(), []).rows(whole[chunk.places], 1, *partners), len(target.outputs))


def run(batches, first=0, stop=8, most=3):
    """The pictures and targets of each step, and the whole batch's stored targets."""
    steps = []
    for chunk in batches.chunks(first, stop, most):
        assert chunk.steps.start == first + len(steps)
        assert only(chunk.placements).dtype == np.int32
        store = only(chunk.samples or batches.resident)
        assert chunk.samples is None or len(store) <= len(chunk.steps) * batches.samples_per_step
        for step in range(len(chunk.steps)):
            batch = pixels(batches, store, only(chunk.placements)[step])
            if batches.mixes:
                partners, mixtures = (
                    pixels(batches, store, only(chunk.mixes.placements)[step]),
                    only(chunk.mixes.mixtures),
                )
                for picture, partner, (share, *edges) in zip(batch, partners, mixtures[step], strict=True):
                    top, bottom, left, right = map(int, edges)
                    picture[top:bottom, left:right] += share * (partner - picture)[top:bottom, left:right]
            steps.append((batch, own_targets(batches, chunk, step), only(chunk.targets)[step]))
    return [np.array(column) for column in zip(*steps, strict=True)]


def seen(batches, stop=8):
    """Each picture that the net sees, and the original's number."""
    pictures, targets, _ = run(batches, stop=stop)
    return pictures.reshape(-1, *batches.shape), targets.argmax(axis=-1).ravel()


def test_an_epoch_visits_samples_once_and_drops_the_rest(feed):
    batches = feed()
    pictures, numbers = seen(batches)
    assert batches.steps_per_epoch == 4
    assert np.array_equal(pictures, PICTURES[numbers])
    assert len(set(numbers[:32])) == len(set(numbers[32:])) == 32
    assert not np.array_equal(numbers[:32], numbers[32:])
    assert not np.array_equal(seen(feed(seed=1))[1], numbers)
    assert [len(chunk.steps) for chunk in batches.chunks(2, 9, 3)] == [2, 3, 1, 1]


def test_without_shuffling_the_files_order_holds(feed):
    assert seen(feed(shuffle=False))[1].tolist() == [*range(32)] * 2


@pytest.mark.parametrize("limit", [0, 2**30])
def test_validation_samples_are_never_trained_on(feed, tmp_path, limit):
    x = np.arange(COUNT, dtype=np.uint8).reshape(-1, 1, 1, 1)
    pictures, labels = seen(feed(x=x, y=OWN_CLASSES % 2, validation=0.25, limit=limit), stop=30)
    data = open_dataset(DataSpec(source=str(tmp_path / "data.npz"), validation=0.25, test="none"))
    assert set(pictures.ravel()) == set(data.train.rows)
    assert np.array_equal(pictures.ravel() % 2, labels)


@pytest.mark.parametrize("augment", [[], [*PLACING, "mixup", "cutmix"], EVERYTHING], ids=["plain", "device", "host"])
def test_steps_do_not_depend_on_chunks_resuming_workers_or_residence(feed, augment):
    pictures, targets, totals = whole = run(feed(augment=augment))
    assert np.eye(COUNT)[totals].sum(axis=1) == pytest.approx(targets.sum(axis=1), abs=1e-6)
    for other, steps in [
        (run(feed(augment=augment), most=1), slice(None)),
        (run(feed(augment=augment, limit=0), most=100), slice(None)),
        (run(feed(augment=augment), first=5), slice(5, None)),
    ]:
        assert all(np.array_equal(mine, theirs[steps]) for mine, theirs in zip(other, whole, strict=True))
    for places, limit in [([0, 1, 2], 0), ([3, 4, 5], 2**30), ([7, 6], 0)]:
        share = run(feed(augment=augment, places=places, limit=limit))
        assert all(map(np.array_equal, share, (pictures[:, places], targets[:, places], totals)))


class Watched(Samples):
    shape, dtype = PICTURES.shape[1:], "uint8"

    def __init__(self, broken=None):
        self.loads, self.broken = [], broken

    def load(self, index):
        if index == self.broken:
            raise RunError("unreadable")
        self.loads.append(index)
        return PICTURES[index]


def test_a_worker_decodes_only_its_places_of_the_steps_asked_for(feed):
    samples = Watched()
    batches = feed(places=[2, 3], wrap=samples, shuffle=False)
    assert not samples.loads
    run(batches, first=4_000_001, stop=4_000_003)
    assert sorted(samples.loads) == [10, 11, 18, 19]


def test_prefetch_is_bounded_and_closing_stops_the_threads(feed):
    samples, before = Watched(), set(threading.enumerate())
    chunks = feed(wrap=samples).chunks(0, 1000, 1)
    next(chunks)
    chunks.close()
    assert BATCH <= len(samples.loads) <= (1 + ITEMS_AHEAD) * BATCH
    assert set(threading.enumerate()) <= before


def test_a_failure_in_a_thread_reaches_the_trainer(feed):
    with pytest.raises(RunError, match="unreadable"):
        run(feed(wrap=Watched(broken=9), shuffle=False))


def test_residence_needs_room_and_no_host_augmentation(feed):
    assert only(feed(limit=PICTURES.nbytes, augment=PLACING).resident).shape == PICTURES.shape
    assert feed(limit=PICTURES.nbytes - 1).resident is None
    assert feed(augment=["rotation"]).resident is None


def test_a_batch_larger_than_the_data_is_named(feed):
    with pytest.raises(UserError, match="batch of 34 is larger than the 33") as caught:
        feed(batch=34)
    assert caught.value.key == ("data", "batch_size")


def test_balance_draws_classes_equally_and_spreads_within_them(feed):
    x, y = np.arange(COUNT, dtype=np.uint8).reshape(-1, 1, 1, 1), np.repeat([0, 1, 2], [28, 4, 1])
    batches = feed(x=x, y=y, balance=True, batch=11, places=range(11))
    pictures, labels = seen(batches, stop=3)
    assert np.bincount(labels).tolist() == [11, 11, 11]
    assert [len(set(pictures.ravel()[labels == label])) for label in range(3)] == [11, 4, 1]
    assert len(set(seen(batches, stop=60)[0].ravel())) == COUNT


@pytest.mark.parametrize("border", ["zeros", "reflect", "symmetric", "edge"])
@pytest.mark.parametrize("order", [1, -1], ids=["crop-first", "flips-first"])
def test_crops_and_flips_give_every_window_of_the_padded_picture(feed, border, order):
    crop = {"type": "random_crop", "padding": 1, "border": border, "size": [8, 9]}
    pictures, numbers = seen(feed(augment=[crop, "flip", {"type": "flip", "direction": "vertical"}][::order]), stop=50)
    padded = np.pad(PICTURES, [(0, 0), (1, 1), (1, 1), (0, 0)], "constant" if border == "zeros" else border)
    views = [
        (top, left, down, across) for top in range(3) for left in range(4) for down in (1, -1) for across in (1, -1)
    ]
    matches = np.array(
        [
            (padded[numbers, top : top + 8, left : left + 9][:, ::down, ::across] == pictures).all(axis=(1, 2, 3))
            for top, left, down, across in views
        ]
    )
    assert (matches.sum(axis=0) == 1).all()
    assert matches.any(axis=1).all()


def test_an_alternating_flip_turns_each_sample_every_epoch(feed):
    batches = feed(augment=[{"type": "flip", "alternate": True}], batch=11, places=range(11))
    pictures, numbers = seen(batches, stop=9)
    is_mirrored = (pictures == PICTURES[numbers][:, :, ::-1]).all(axis=(1, 2, 3)).reshape(3, COUNT)
    first, second, third = np.take_along_axis(is_mirrored, numbers.reshape(3, COUNT).argsort(), axis=1)
    assert 8 < first.sum() < 25
    assert np.array_equal(first, ~second)
    assert np.array_equal(first, third)


def test_cutout_blanks_one_square_of_the_final_crop(feed):
    cutout = {"type": "cutout", "size": 3, "probability": 0.75}
    pictures, _ = seen(feed(augment=[cutout, {"type": "random_crop", "size": 5}]), stop=50)
    areas = (pictures[..., 0] == -1).sum(axis=(1, 2))
    assert set(areas) == {0, 4, 6, 9}
    assert (areas > 0).mean() == pytest.approx(0.75, abs=0.07)


@pytest.mark.parametrize("augment", [["mixup"], ["cutmix"], ["mixup", "cutmix"]], ids="-".join)
def test_targets_are_mixed_as_the_pixels_are(feed, augment):
    flat = np.broadcast_to(PICTURES[:, :1, :1], PICTURES.shape)
    pictures, targets, _ = run(feed(x=flat, augment=augment), stop=20)
    assert pictures.mean(axis=(2, 3)) == pytest.approx(targets @ flat[:, 0, 0], abs=1e-3)
    assert (targets.max(axis=-1) < 0.99).mean() > 0.4
    is_pasted = pictures.std(axis=(2, 3)).max(axis=(1, 2)) > 1e-6
    assert (is_pasted.any(), is_pasted.mean() > 0.8) == ("cutmix" in augment, augment == ["cutmix"])


def test_mixup_suits_rows_of_numbers_and_regression(feed):
    batches = feed(x=OWN_CLASSES + 0.5, y=OWN_CLASSES + 0.5, normalize="none", augment=["mixup"])
    chunk = next(batches.chunks(0, 4, 4))
    tables, mixtures = (chunk.placements, chunk.mixes.placements), only(chunk.mixes.mixtures)
    own, partners = (only(batches.resident)[only(table)[..., Placement.INDEX]] for table in tables)
    assert (mixtures[..., 1:] == [0, 1, 0, 1]).all()
    targets = np.array([own_targets(batches, chunk, step) for step in range(4)])
    assert targets == pytest.approx(own + mixtures[..., :1] * (partners - own), abs=1e-4)


@pytest.mark.parametrize("name", Augmentation.members)
@pytest.mark.parametrize("channels", [1, 3])
def test_every_augmentation_is_documented_and_changes_pictures(feed, name, channels):
    x = PICTURES[..., :channels]
    pictures, numbers = seen(feed(x=x, augment=[{"type": name} | ({"padding": 1} if name == "random_crop" else {})]))
    assert Augmentation.members[name].__doc__
    assert (pictures != x[numbers]).any(axis=(1, 2, 3)).mean() > 0.3


def test_host_augmentations_keep_to_their_ranges(feed):
    grey = np.full_like(PICTURES, 100)
    jitter = {"type": "color_jitter", "brightness": 0.5, "contrast": 0, "saturation": 0}
    pictures, _ = seen(feed(x=grey, augment=[jitter]))
    assert 50 <= pictures.min() < 60 < 140 < pictures.max() <= 150

    red = grey * np.uint8([2, 0, 0])
    pictures, _ = seen(feed(x=red, augment=[jitter | {"brightness": 0, "hue": 0.5}]))
    assert (pictures.max(axis=-1) == 200).all()
    assert set(pictures[:, 0, 0].argmax(axis=-1)) == {0, 1, 2}


@pytest.mark.parametrize("shape", [(32, 40, 3), (32, 40), (3, 3, 3)])
@pytest.mark.parametrize("levels", [(0, 256), (60, 180), (7, 8)])
def test_level_changes_agree_with_pillow(shape, levels):
    picture = Image.fromarray(np.random.default_rng(0).integers(*levels, shape, np.uint8))
    assert effects.equalize(picture) == ImageOps.equalize(picture)
    assert effects.posterize(picture, 3) == ImageOps.posterize(picture, 5)
    assert effects.solarize(picture, 0.5) == ImageOps.solarize(picture, 128)
    assert effects.solarize(picture, 0) == picture
    # Pillow's float arithmetic may fall just short of a whole level.
    excess = np.asarray(effects.stretch_levels(picture), int) - np.asarray(ImageOps.autocontrast(picture))
    assert set(excess.ravel()) <= {0, 1}


def test_a_resized_crop_stays_within_the_picture_and_its_ranges():
    crop = Augmentation.model_validate({"type": "random_resized_crop", "scale": [0.2, 0.5]})
    random = np.random.default_rng(0)
    left, top, right, bottom = np.array([crop.region(random, 200, 150) for _ in range(300)]).T
    assert (left >= 0).all() and (top >= 0).all() and (right <= 200).all() and (bottom <= 150).all()
    areas, ratios = (right - left) * (bottom - top) / 30_000, (right - left) / (bottom - top)
    assert (areas.min(), areas.max(), ratios.min(), ratios.max()) == pytest.approx((0.2, 0.5, 0.75, 4 / 3), abs=0.02)
    left, top, right, bottom = crop.region(random, 1000, 3)
    assert (right - left, top, bottom) == pytest.approx((4, 0, 3))


@pytest.mark.parametrize(
    ("x", "augment", "words"),
    [
        (PICTURES[:, 0, 0], ["mixup", "flip"], "flip changes pictures"),
        (PICTURES[:, 0, 0], ["mixup", "cutmix"], "cutmix changes pictures"),
        (PICTURES / 255, ["flip", "rotation"], "in bytes"),
        (PICTURES[..., :2], ["flip", "color_jitter"], "2 channel"),
        (PICTURES, ["cutout", "cutout"], "listed twice"),
        (PICTURES, ["flip", {"type": "cutout", "size": 10}], "hide all"),
        (PICTURES, ["flip", {"type": "random_crop", "padding": 10}], "could miss"),
        (PICTURES, ["flip", {"type": "random_crop", "size": [8, 10]}], "always take the whole"),
    ],
)
def test_an_augmentation_that_does_not_suit_the_data_is_an_error(feed, x, augment, words):
    with pytest.raises(UserError, match=words) as caught:
        feed(x=x, augment=augment)
    assert caught.value.key == ("data", "augment", 1)


@pytest.mark.parametrize(
    "settings",
    [
        "random_crop",
        {"type": "flip", "alternate": True, "probability": 1},
        {"type": "random_resized_crop", "scale": [1, 0.5]},
    ],
)
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises(ValidationError):
        Augmentation.model_validate(settings)
