"""KEY=VALUE arguments."""

import re
from pathlib import Path

from singa.engine.text import shortened
from singa_cli.job.mistakes import Mistake, Mistakes
from singa_cli.job.nodes import Entries, Entry, Origin, Place, Scalar
from singa_cli.job.reader import Budget, read_yaml

_BRACKETED_PLACE = re.compile(r"\[(-?[0-9]+)\]")
_YAML_OPENERS = ("[", "{", '"', "'")


def read_override(argument: str, budget: Budget, mistakes: Mistakes, folder: Path | None = None) -> Entries | None:
    """The argument as a small job of its own, or None after noting what is wrong with it."""
    place = Place(Origin(f"argument '{shortened(argument)}'", folder or Path.cwd(), is_argument=True))
    key, equals, text = (piece.strip() for piece in argument.partition("="))
    steps = _BRACKETED_PLACE.sub(r".\1", key).split(".")
    if not equals or not all(steps):
        mistakes.add(place, (), "Write KEY=VALUE with no spaces, such as train.epochs=5. Quote a value with spaces.")
        return None
    budget.spend(place, len(steps), len(steps), len(argument))
    try:
        # Anything else is taken as typed: in YAML a `#`, a `*` or a `: ` in a name would mean something.
        node = read_yaml(text, place.origin, budget, mistakes) if text.startswith(_YAML_OPENERS) else None
    except Mistake as error:
        mistakes.keep(error)
        return None
    tree = Entries(place, {steps.pop(): Entry(place, node or Scalar(place, text))}, dotted=True)
    for step in reversed(steps):
        tree = Entries(place, {step: Entry(place, tree)}, dotted=True)
    return tree
