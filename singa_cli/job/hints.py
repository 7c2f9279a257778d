"""Advice for a key, a name or a value that does not belong where it stands."""

import functools
from collections.abc import Collection, Iterator

from singa.engine.errors import suggest
from singa.engine.parts import Part, Spec, loose
from singa.engine.text import shortened
from singa_cli.job import scalars
from singa_cli.job.forms import Block, Family, ListOf, Options, keys_of, listed, pick
from singa_cli.job.nodes import Node, Scalar

# What other trainers call our keys and parts, where the spelling is too far off for a "did you mean".
_OTHER_NAMES = {
    "updater": ("optimizer", "optimiser", "optim", "solver"),
    "net": ("network", "architecture"),
    "source": ("path", "dataset", "file", "folder"),
    "target": ("label",),
    "learning_rate": ("lr", "baselr"),
    "weight_decay": ("wd",),
    "epsilon": ("eps",),
    "batch_size": ("bs", "batch"),
    "filters": ("outchannels", "channels", "numoutput"),
    "units": ("outfeatures", "numoutput", "size"),
    "kernel": ("size", "poolsize"),
    "rate": ("p", "probability", "ratio"),
    "augment": ("transforms", "augmentation", "augmentations"),
    "dense": ("linear", "fc", "fullyconnected", "innerproduct"),
    "global_avg_pool": ("adaptiveavgpool2d",),
    "msra": ("he", "kaiming"),
    "xavier": ("glorot",),
    "gaussian": ("normal",),
    "sigmoid_cross_entropy": ("bce", "binarycrossentropy"),
}


def meant_key(name: str, known: Collection[str]) -> str | None:
    """The key or part that `name` surely stands for."""
    word = loose(name[:100]).replace(" ", "")
    return next((key for key in known if word == loose(key) or word in _OTHER_NAMES.get(key, ())), None)


def about_unknown_key(name: str, spec: type[Spec], root: type[Spec]) -> str:
    known = [*(["type"] if issubclass(spec, Part) else []), *(["extends"] if spec is root else []), *keys_of(spec)]
    subject = f"The {spec.kind} {spec.type_name} has no such key." if issubclass(spec, Part) else "Unknown key."
    return subject + (_about_syntax(name, known) or _about_name(name, known, spec, root))


def _about_syntax(name: str, known: Collection[str]) -> str:
    if scalars.is_number(name):
        return " Inside { }, a comma ends a value: write decimals with a point, and a list in brackets."
    if name in known:
        return " It can stand only at the top of a file."
    if ":" in name or "=" in name:
        return " A key is written `key: value`, with a space after the colon."
    if name.partition(".")[0] in known:
        return " Dotted keys are for the command line. In a file, put each key on a line of its own, indented."
    return ""


def _about_name(name: str, known: Collection[str], spec: type[Spec], root: type[Spec]) -> str:
    if meant := meant_key(name, known):
        return f" Did you mean '{meant}'?"
    if issubclass(spec, Part) and not issubclass(spec, _families_in(root)):
        elsewhere = []
    else:
        siblings = [keys_of(member) for member in spec.members.values()] if issubclass(spec, Part) else []
        others = [(block, keys) for block, keys in _blocks(root) if keys not in siblings]
        elsewhere = [f"'{block}{key}'" for block, keys in others if (key := meant_key(name, keys))]
    if elsewhere:
        return f" Did you mean {listed(elsewhere, 'or')}?"
    if issubclass(spec, Part):
        owners = [other for other, member in spec.members.items() if name in keys_of(member)]
        if 0 < len(owners) <= 4:
            return f" It belongs to {listed(owners)}."
    return suggest(name, known) or f" The keys here are {listed(known)}."


@functools.cache
def _families_in(root: type[Spec]) -> tuple[type[Part], ...]:
    """Parts that are whole blocks of a job, where a key may have strayed from another block."""
    return tuple(form.part for options in keys_of(root).values() for form in options if isinstance(form, Family))


def _blocks(root: type[Spec]) -> Iterator[tuple[str, Collection[str]]]:
    """The top of a job and the blocks in it, each as a prefix and its keys."""
    yield "", keys_of(root)
    for name, options in keys_of(root).items():
        for form in options:
            if isinstance(form, Block):
                yield f"{name}.", keys_of(form.spec)
            elif isinstance(form, Family) and form.part.default_type:
                yield f"{name}.", keys_of(form.part.member(form.part.default_type))


def about_unfit(node: Node, options: Options) -> str:
    """A sentence to append, about the likely cause."""
    if not isinstance(node, Scalar):
        return ""
    if pick(options, ListOf) and any(sign in node.text for sign in ",x(") and any(map(str.isdigit, node.text)):
        return " Write a list in brackets, as in [3, 5], and decimals with a point."
    if block := pick(options, Block):
        required = [name for name, field in block.spec.model_fields.items() if field.is_required()]
        if len(options) == len(required) == 1:
            return f" Did you mean {{{required[0]}: {shortened(node.text)}}}?"
    return scalars.advice(node, options)


def about_missing_type(names: Collection[str], family: type[Part]) -> str:
    """A part is often written with its name as a key, as other tools have it."""
    for name in names:
        if meant := meant_key(name, family.members):
            return f"Name the {family.kind} with `type`, beside its other keys: {{type: {meant}, ...}}."
    return f"Name the {family.kind} with `type: NAME`. `singa list {family.kind}` shows the names."


def about_unknown_member(name: str, family: type[Part], error: ValueError) -> str:
    if "," in name:
        return f"There is no {family.kind} called '{shortened(name)}'. Write a list in brackets: [{shortened(name)}]."
    if meant := meant_key(name, family.members):
        return f"There is no {family.kind} called '{shortened(name)}'. Did you mean '{meant}'?"
    return str(error)
