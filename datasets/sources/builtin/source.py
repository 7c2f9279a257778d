"""A built-in set as examples."""

from singa.datasets.examples import Examples, TargetColumn
from singa.datasets.inputs import Input, Numbers, Picture
from singa.datasets.inputs.moments import given_moments
from singa.datasets.preprocessing import Preprocessing
from singa.datasets.sources.arrays.columns import ArrayColumn
from singa.datasets.sources.base import Request, Source, Splits, Survey
from singa.datasets.sources.builtin.cache import load
from singa.datasets.sources.builtin.catalogue import SETS
from singa.datasets.spec import DataSpec, Normalization
from singa.datasets.targets import Classes, Target
from singa.engine.errors import UserError
from singa.engine.nn.layers.scope import CLASS
from singa.engine.text import listing


class Builtin(Source, type="builtin"):
    """One of `catalogue.SETS`, downloaded when it is first read."""

    noun = "a built-in set"
    is_users = False

    def read(self, request: Request) -> Splits:
        chosen, given, outputs = SETS[self.location], request.spec.classes, request.wanted().outputs or ()
        if request.known and all(name.isdecimal() for name in outputs):
            # A net that was trained on bare class numbers knows the labels by those.
            given = sorted(outputs, key=int)
        splits: Splits = {}
        for split, (pictures, labels, checksum) in load(chosen, request.progress).items():
            target = TargetColumn("y", Classes.task, chosen.class_names(given), labels)
            where = f"{chosen.name}:{split}:{{}}".format
            splits[split] = Examples(len(labels), where, [ArrayColumn("x", pictures, checksum)], [target], checksum)
        return splits

    def inputs_to_predict(self, request: Request) -> list[Examples]:
        return [self.read(request)["test"]]

    def peek(self, spec: DataSpec) -> tuple[Preprocessing, int]:
        chosen = SETS[self.location]
        names = chosen.class_names(spec.classes)
        kind = Request(spec).unlabelled
        target: Target = kind.named(kind.own_name, kind.own_outputs, spec) if kind else Classes.named("y", names, spec)
        if not kind and (missing := [name for name in names if name not in target.outputs]):
            raise UserError(f"`classes` lacks {listing(missing)} of {chosen.name}. List them all.", ("data", "classes"))
        if isinstance(spec.normalize, Normalization):
            given_moments(spec.normalize, chosen.shape[-1])
        inputs: list[Input] = [Picture.plain(chosen.shape, spec.augment)]
        inputs += [Numbers.plain(CLASS, len(names))] * spec.conditional
        return Preprocessing(inputs=inputs, targets=[target]), chosen.train_count

    def survey(self, spec: DataSpec) -> Survey:
        chosen = SETS[self.location]
        return Survey("picture", chosen.train_count, [Classes(name="y", outputs=chosen.classes)], shape=chosen.shape)
