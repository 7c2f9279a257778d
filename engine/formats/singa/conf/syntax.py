"""Protobuf's text format, which a job.conf is written in."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from singa.engine.errors import UserError
from singa.engine.formats.singa.conf.fields import Field, Notes
from singa.engine.text import shortened

MOST_BYTES, MOST_FIELDS, MOST_LEVELS = 2 * 2**20, 50_000, 64
_TOKEN = re.compile(
    r"""(?P<blank>[\s\ufeff\x1a]+|\#[^\n]*)|(?P<word>[\w.+-]+)|(?P<mark>[{}<>\[\]:,;])"""
    r"""|(?P<text>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?P<stray>.)"""
)
_ESCAPE = re.compile(rb"""\\([0-3][0-7]{2}|["'\\])""")
_CLOSERS = {"{": "}", "<": ">"}


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def read_conf(path: Path) -> Field:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise UserError(f"{path} is over {MOST_BYTES:,} bytes, which is the limit for a job.conf.")
    encoding = json.detect_encoding(content)
    text = content.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    root = Field(Notes(path), "", 1)
    _Parser(root.notes, re.sub(r"\r\n?", "\n", text)).fill(root, closer="", depth=0)
    return root


def _tokens(text: str) -> Iterator[_Token]:
    line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup != "blank":
            yield _Token(match.lastgroup or "", match[0], line)
        line += match[0].count("\n")
    yield _Token("end", "", line)


def _unquoted(quoted: str) -> str:
    """Protobuf writes bytes outside ASCII in octal. Other backslashes stay, as in a Windows path."""
    content = quoted[1:-1].encode(errors="surrogateescape")
    plain = _ESCAPE.sub(lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1], content)
    return plain.decode(errors="surrogateescape")


class _Parser:
    def __init__(self, notes: Notes, text: str) -> None:
        self._notes, self._tokens = notes, _tokens(text)
        self._next, self._count = next(self._tokens), 0

    def fill(self, block: Field, closer: str, depth: int) -> None:
        if depth > MOST_LEVELS:
            raise block.mistake(f"Blocks nest more than {MOST_LEVELS} levels deep, which is the limit.")
        while not self._skip(closer):
            if self._next.kind == "end":
                raise block.mistake(f"The block `{shortened(block.name)}` is never closed. Add its {closer}.")
            name = self._take("a field's name", "word")
            self._skip(":")
            if self._skip("["):
                while not self._skip("]"):
                    block.fields.append(self._field(name, depth))
                    self._skip(",")
            else:
                block.fields.append(self._field(name, depth))
            self._skip(",", ";")

    def _field(self, name: _Token, depth: int) -> Field:
        field, opener = Field(self._notes, name.text, name.line), self._next.text
        self._count += 1
        if self._count > MOST_FIELDS:
            raise field.mistake(f"The job has more than {MOST_FIELDS:,} fields, which is the limit.")
        if self._skip(*_CLOSERS):
            self.fill(field, _CLOSERS[opener], depth + 1)
        elif self._next.kind == "text":
            field.content = ""
            while self._next.kind == "text":
                field.content += _unquoted(self._take("text", "text").text)
        else:
            field.content = self._take(f"a value for `{shortened(name.text)}`", "word").text
        return field

    def _skip(self, *marks: str) -> bool:
        found = self._next.text in marks
        if found:
            self._next = next(self._tokens, self._next)
        return found

    def _take(self, wanted: str, kind: str) -> _Token:
        token = self._next
        if token.kind != kind:
            found = "the file ends" if token.kind == "end" else f"there is {shortened(token.text)!r}"
            raise UserError(
                f"{self._notes.path}:{token.line}: Where {wanted} belongs, {found}. "
                'A job.conf has `name: value` and `name { ... }`, with text in plain "quotes" on one line.'
            )
        self._next = next(self._tokens)
        return token
