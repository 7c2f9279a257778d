"""Listing a folder in the same way on every system."""

import os
import unicodedata
from pathlib import Path

from singa.engine.errors import UserError

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}


def readable(name: str) -> str:
    """A file's name as the same text on every system and in every locale."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def contents(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of the folders and of the files, less hidden ones and what systems leave behind."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                    continue
                if entry.is_dir():
                    folders.append(entry.name)
                elif entry.is_file() or entry.is_symlink():  # A broken link is a bad file, to be named.
                    files.append(entry.name)
    except OSError as error:
        raise UserError(f"Could not list {folder}: {error.strerror}.") from error
    return sorted(folders, key=readable), sorted(files, key=readable)
