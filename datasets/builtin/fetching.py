"""Downloading a set's files from its mirrors."""

import http.client
import logging
import ssl
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from importlib.metadata import version
from pathlib import Path
from typing import IO

from singa.datasets.builtin.catalogue import BuiltinSet, Download, Member, Progress
from singa.datasets.builtin.unpacking import Search
from singa.engine.errors import RunError, UserError

log = logging.getLogger(__name__)

SILENCE_SECONDS = 30.0
"""A slow server may take as long as it needs, but not say nothing for longer than this."""
PAUSES = (1.0, 3.0)
"""Seconds before each new try at a mirror."""
PIECE_BYTES = 2**18
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class _MirrorError(Exception):
    def __init__(self, reason: str, may_pass: bool = False) -> None:
        super().__init__(reason)
        self.may_pass = may_pass


def fetch_members(
    chosen: BuiltinSet, mirror: str | None, folder: Path, progress: Progress | None
) -> dict[Member, bytes]:
    """All of a set's members, verified. Downloads wait in `folder` as files without a name, so none is left."""
    mirrors = list(chosen.mirrors) if mirror is None else [_checked_mirror(mirror, chosen)]
    found: dict[Member, bytes] = {}
    try:
        for download in chosen.downloads:
            found |= _from_any(chosen, download, mirrors, folder, progress)
    except OSError as error:
        raise RunError(f"Could not write in {folder}: {error.strerror or error}.") from error
    return found


def _checked_mirror(mirror: str, chosen: BuiltinSet) -> str:
    if not mirror.lower().startswith(("http://", "https://")):
        raise UserError(f"The mirror {mirror!r} must start with http:// or https://. For a local copy, use --from.")
    for download in chosen.downloads:
        mirror = mirror.removesuffix(download.name)
    return urllib.parse.quote(mirror.rstrip("/") + "/", safe="%/:@[]~+,;=")


def _from_any(
    chosen: BuiltinSet, download: Download, mirrors: list[str], folder: Path, progress: Progress | None
) -> dict[Member, bytes]:
    """Moves the mirror that works to the front of `mirrors`, for the next file."""
    failures = []
    for mirror in list(mirrors):
        url = mirror + download.name
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                _receive_patiently(url, download, file, progress)
                found = _verified(chosen, download, file)
        except _MirrorError as error:
            failures.append(f"{url}: {error}")
            if len(failures) < len(mirrors):
                log.warning("%s. Trying the next mirror.", failures[-1])
            continue
        mirrors.insert(0, mirrors.pop(mirrors.index(mirror)))
        return found
    raise RunError(
        "\n  ".join([f"Could not download {chosen.name}:", *failures])
        + f"\nTry again, or run `singa download {chosen.name}` with `--mirror URL` or `--from FILE_OR_FOLDER`."
    )


def _verified(chosen: BuiltinSet, download: Download, file: IO[bytes]) -> dict[Member, bytes]:
    search = Search(chosen, download.members)
    file.seek(0)
    search.look_in(file, download.name)
    if search.missing:
        raise _MirrorError(search.shortfall())
    return search.found


def _receive_patiently(url: str, download: Download, file: IO[bytes], progress: Progress | None) -> None:
    for pause in PAUSES:
        try:
            return _receive(url, download, file, progress)
        except _MirrorError as error:
            if not error.may_pass:
                raise
            log.info("%s: %s. Trying again.", url, error)
            time.sleep(pause)
    return _receive(url, download, file, progress)


def _receive(url: str, download: Download, file: IO[bytes], progress: Progress | None) -> None:
    """Continues after what `file` holds, if the server can."""
    most = 2 * sum(member.size for member in download.members) + 2**20
    with _ask(url, file.tell()) as response:
        if not response.headers.get("Content-Range", "").startswith(f"bytes {file.tell()}-"):
            file.seek(0)
            file.truncate()
        total = None if response.length is None else file.tell() + response.length
        while piece := _next_piece(response):
            file.write(piece)
            if max(file.tell(), total or 0) > most:
                raise _MirrorError("the file is far larger than the right one")
            if progress:
                progress(download.name, file.tell(), total or max(download.size, file.tell()))
        if total is not None and file.tell() < total:
            raise _MirrorError(f"the connection was cut after {file.tell():,} of {total:,} bytes", may_pass=True)


def _ask(url: str, start: int) -> http.client.HTTPResponse:
    # Some mirrors refuse Python's own User-Agent.
    headers = {"User-Agent": f"singa/{version('singa-cli')}"} | ({"Range": f"bytes={start}-"} if start else {})
    try:
        response: http.client.HTTPResponse = urllib.request.build_opener().open(
            urllib.request.Request(url, headers=headers), timeout=SILENCE_SECONDS
        )
    except urllib.error.HTTPError as error:
        error.close()
        raise _MirrorError(f"the server answered {error.code}", error.code in _PASSING_STATUSES) from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explained(error.reason if isinstance(error, urllib.error.URLError) else error) from error
    return response


def _next_piece(response: http.client.HTTPResponse) -> bytes:
    try:
        return response.read1(PIECE_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explained(error) from error


def _explained(cause: object) -> _MirrorError:
    if isinstance(cause, TimeoutError):
        return _MirrorError(f"the server was silent for {SILENCE_SECONDS:g} s", may_pass=True)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return _MirrorError(f"its certificate, or this machine's list of them, is at fault ({cause.verify_message})")
    if isinstance(cause, ConnectionResetError | ConnectionAbortedError | ssl.SSLEOFError | http.client.IncompleteRead):
        return _MirrorError("the connection was cut", may_pass=True)
    return _MirrorError(f"no connection ({getattr(cause, 'strerror', None) or repr(str(cause)[:200])})")
