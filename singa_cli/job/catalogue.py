"""What `singa list` knows of: parts, shipped jobs, built-in data sets and the keys of a job."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import takewhile
from typing import Any

from singa.datasets.sources.builtin import SETS
from singa.engine.errors import UserError, suggest
from singa.engine.parts import Part, spelt
from singa.engine.text import shortened
from singa_cli.job import documentation
from singa_cli.job.files import shipped_jobs
from singa_cli.job.spec import Job

Item = dict[str, Any]
"""It has at least `name` and `summary`."""
Shelf = dict[str, Callable[[], Item]]
"""One kind's items by name, each made only when it is asked for."""

_OTHER_NAMES = {"data": "dataset", "config": "job", "updater": "optimizer", "augment": "augmentation"}


def shelves() -> dict[str, Shelf]:
    parts: dict[str, Shelf] = {
        kind: {name: partial(_part, member) for name, member in documentation.members(family).items()}
        for kind, family in documentation.families().items()
    }
    return {
        "job": {name: partial(_job, name) for name in shipped_jobs()},
        "dataset": {name: partial(_data_set, name) for name in SETS},
        **parts,
        "key": {name: partial(_key, name) for name in Job.model_fields},
    }


def choose(word: str, name: str | None, known: dict[str, Shelf]) -> tuple[str, str | None]:
    """The kind and the item that were asked for. An item's name alone will do, if only one kind has it."""
    kinds = {kind: kind for kind in known} | _OTHER_NAMES
    kinds |= {documentation.plural(spelling): kind for spelling, kind in kinds.items()}
    if spelling := spelt(word, kinds):
        kind = kinds[spelling]
        return kind, None if name is None else _item(name, kind, known[kind])
    owners = [kind for kind, shelf in known.items() if name is None and spelt(word, shelf)]
    if len(owners) == 1:
        return owners[0], spelt(word, known[owners[0]])
    if owners:
        commands = " or ".join(f"`singa list {kind} {word}`" for kind in owners)
        raise UserError(f"Several things are called '{word}'. Try {commands}.")
    advice = suggest(word, [*kinds, *(item for shelf in known.values() for item in shelf)])
    every = ", ".join(map(documentation.plural, known))
    raise UserError(f"There is no kind called '{shortened(word)}'.{advice} The kinds are {every}.")


def _item(name: str, kind: str, shelf: Shelf) -> str:
    if found := spelt(name, shelf):
        return found
    advice = suggest(name, shelf) or f" `singa list {documentation.plural(kind)}` shows them all."
    raise UserError(f"There is no {kind} called '{shortened(name)}'.{advice}")


def _part(member: type[Part]) -> Item:
    return {
        "name": member.type_name,
        "summary": documentation.summary_of(member),
        "description": documentation.description_of(member),
        "keys": [asdict(key) for key in documentation.keys_with_help(member)],
    }


def _job(name: str) -> Item:
    """The summary is the first sentence of the comment that opens the file."""
    text = shipped_jobs()[name].read_text(encoding="utf-8")
    comment = takewhile(lambda line: line.startswith("#"), text.splitlines())
    sentence, stop, _ = " ".join(line.lstrip("# ") for line in comment).partition(". ")
    return {"name": name, "summary": sentence + stop.strip(), "text": text}


def _data_set(name: str) -> Item:
    chosen = SETS[name]
    height, width, channels = chosen.shape
    size = f"{chosen.train_count:,} + {chosen.test_count:,} pictures of {height} x {width}"
    return {
        "name": name,
        "summary": f"{chosen.summary}. {size}, {len(chosen.classes)} classes.",
        "shape": [channels, height, width],
        "train_samples": chosen.train_count,
        "test_samples": chosen.test_count,
        "classes": list(chosen.classes),
    }


def _key(name: str) -> Item:
    own, *inner = (key for key in documentation.keys_with_help() if key.name.partition(".")[0] == name)
    return {"name": name, "summary": own.description, "keys": [asdict(key) for key in inner or [own]]}
