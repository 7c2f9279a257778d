"""A job.conf's fields. Each knows whether it has been read, so that none is dropped without a word."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from singa.engine.errors import UserError, suggest
from singa.engine.text import shortened

Meaning = TypeVar("Meaning")

_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_MOST_LINES_SHOWN = 8


@dataclass
class Notes:
    """What the converted job does differently."""

    path: Path
    _lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, line: int, message: str) -> None:
        self._lines.setdefault(message, []).append(line)

    def listed(self) -> list[str]:
        """In the file's order. A note that holds in several places stands once."""
        notes = []
        for (first, *others), message in sorted((sorted(set(lines)), text) for text, lines in self._lines.items()):
            shown = ", ".join(map(str, others[:_MOST_LINES_SHOWN])) + (", ..." if others[_MOST_LINES_SHOWN:] else "")
            notes.append(f"{self.path.name}:{first}: {message}" + (f" (Also at line {shown}.)" if others else ""))
        return notes


@dataclass(eq=False)
class Field:
    """A value if it has `content`, and otherwise a block of `fields`."""

    notes: Notes
    name: str
    line: int
    content: str | None = None
    fields: list["Field"] = field(default_factory=list)
    is_read: bool = False

    def mistake(self, message: str) -> UserError:
        return UserError(f"{self.notes.path}:{self.line}: {message}")

    def note(self, message: str) -> None:
        self.notes.add(self.line, message)

    def every(self, name: str) -> list["Field"]:
        found = [each for each in self.fields if each.name == name]
        for each in found:
            each.is_read = True
        return found

    def find(self, name: str) -> "Field | None":
        found = self.every(name)
        if len(found) > 1:
            raise found[1].mistake(f"`{name}` was already given at line {found[0].line}. Keep one of them.")
        return found[0] if found else None

    def blocks(self, name: str) -> list["Field"]:
        for each in self.every(name):
            if each.content is not None:
                raise each.mistake(f"`{name}` is a block. Write it as {name} {{ ... }}.")
        return self.every(name)

    def block(self, name: str) -> "Field":
        """An empty one if it is absent."""
        self.blocks(name)
        return self.find(name) or Field(self.notes, name, self.line)

    def _value(self, name: str, default: object) -> "Field":
        if found := self.find(name):
            return found
        if default is None:
            owner = f"`{self.name}`" if self.name else "The job"
            raise self.mistake(f"{owner} lacks `{name}`. Add it, or mend its spelling.")
        return Field(self.notes, name, self.line, str(default))

    def text(self, name: str, default: str | None = None) -> str:
        """Without a default the field is required, here and below."""
        return self._value(name, default).as_text()

    def number(self, name: str, default: float | None = None) -> float:
        return self._value(name, default).as_number()

    def integer(self, name: str, default: int | None = None) -> int:
        return self._value(name, default).as_integer()

    def flag(self, name: str, default: bool) -> bool:
        value = self._value(name, default)
        if value.as_text().lower() not in _FLAGS:
            raise value.unfit("true or false")
        return _FLAGS[value.as_text().lower()]

    def choice(self, name: str, meanings: Mapping[str, Meaning], default: str | None = None) -> Meaning:
        value = self._value(name, default)
        if (word := value.as_text()) not in meanings:
            advice = suggest(word, meanings) or f" These have one: {', '.join(meanings)}."
            raise value.mistake(f"`{name}: {shortened(word)}` has no counterpart.{advice}")
        return meanings[word]

    def as_text(self) -> str:
        if self.content is None:
            raise self.mistake(f"`{self.name}` takes a value, not a block.")
        return self.content

    def as_number(self) -> float:
        try:
            number = float(self.as_text().rstrip("fF"))
        except ValueError:
            number = math.nan
        if not abs(number) < 2**128:
            raise self.unfit("a number")
        return number

    def as_integer(self) -> int:
        if not re.fullmatch(r"-?[0-9]{1,10}", self.as_text()):
            raise self.unfit("a whole number")
        return int(self.as_text())

    def unfit(self, wanted: str) -> UserError:
        return self.mistake(f"`{self.name}` is {shortened(self.as_text())!r}, but must be {wanted}.")

    def leave_out(self, reason: str, *names: str) -> None:
        for name in names:
            for each in self.every(name):
                each.pass_over()
                each.note(f"`{name}` is left out: {reason}")

    def pass_over(self) -> None:
        """For a block that a note covers as a whole."""
        for each in self.fields:
            each.is_read = True
            each.pass_over()

    def unread(self, prefix: str = "") -> Iterator[tuple[str, "Field"]]:
        for each in self.fields:
            if each.is_read:
                yield from each.unread(f"{prefix}{each.name}.")
            else:
                yield prefix + each.name, each
