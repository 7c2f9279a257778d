"""From a file's bytes to text that the YAML parser takes, and from the parser's complaints to plain words."""

import json
import re

import yaml

from singa_cli.job import limits
from singa_cli.job.mistakes import Mistake
from singa_cli.job.nodes import Origin, Place

TOO_DEEP = f"The job nests more than {limits.NESTING} levels deep, which is the limit."
QUOTE_PATTERNS = "Put a pattern that starts with `*` in quotes."
BACKSLASHES = "Inside double quotes a backslash starts an escape. Use single quotes, or / in a path."

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_LINE_START = re.compile(r"[-\s]*(?:\w+:\s*)?")
_ODD_INDENT = re.compile("^[ \t]*[\u2000-\u200b\u202f\u3000]", re.MULTILINE)


def place_of(origin: Origin, lines_before: int) -> Place:
    return Place(origin, None if origin.is_argument else lines_before + 1)


def decode(content: bytes, origin: Origin) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. YAML tells them apart as JSON does."""
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        place = place_of(origin, error.object.count(b"\n", 0, error.start))
        raise Mistake(place, (), "This is not UTF-8 text. If it is a job, save it as UTF-8.") from error


def tidy(text: str, origin: Origin) -> str:
    """Mends what nobody can see and the parser minds."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    text = "\n".join(map(_tidy_line, lines))
    if match := _UNPRINTABLE.search(text):
        problem = f"A job is plain text, and cannot hold the character {match[0]!a}."
    elif match := _ODD_INDENT.search(text):
        problem = f"This line is indented with a special space, {match[0][-1]!a}. Use ordinary spaces."
    else:
        return text
    raise Mistake(place_of(origin, text.count("\n", 0, match.start())), (), problem)


def _tidy_line(line: str) -> str:
    """Blanks at its end, and the no-break spaces that a job copied from a web page has before its values."""
    if "\xa0" in line and (start := _LINE_START.match(line)):
        line = start[0].replace("\xa0", " ") + line[start.end() :]
    return line.rstrip(" \t\xa0")


def explain(error: yaml.MarkedYAMLError, text: str, origin: Origin) -> Mistake:
    problem, context = error.problem or "", error.context or ""
    lines = text.splitlines() or [""]
    found = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    opened = min(error.context_mark.line if error.context_mark else found, found)
    if re.match(r"[ -]*\t", lines[found]):
        line, message = found, "This line is indented with a tab. YAML takes only spaces."
    elif lines[found].startswith("```"):
        line, message = found, "This line is Markdown's, not the job's. Remove it."
    elif "nesting" in problem:  # libyaml reads ahead, and may meet its own limit before we meet ours.
        line, message = found, TOO_DEEP
    elif "quoted scalar" in context and re.search("escape|hex", problem):
        line, message = found, BACKSLASHES
    elif "quoted scalar" in context:
        line, message = opened, "The quote that opens here is never closed."
    elif "alias" in context:
        line, message = found, QUOTE_PATTERNS
    elif "flow" in context:
        line, message = opened, "The [ or { here is not closed, or a comma is missing or out of place."
    elif "simple key" in context:
        line, message = opened, "This line needs the form `key: value`, with a space after the colon."
    elif "mapping values" in problem:
        line = found
        message = (
            "A key cannot start here. Check the indentation, and that the line above has `: ` after its key. "
            "Put text that holds `: ` in quotes."
        )
    elif "block" in context:
        line, message = found, "This line does not fit the ones above it. Check its indentation and its quotes."
    else:
        line, message = found, f"This is not valid YAML: {problem}. Put text with special characters in quotes."
    return Mistake(place_of(origin, line), (), message)
