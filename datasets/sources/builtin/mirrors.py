"""Downloading a set's files from its mirrors."""

import logging
import ssl
import tempfile
import urllib.parse
import urllib.request
from http.client import IncompleteRead
from importlib.metadata import version
from pathlib import Path
from typing import IO

import urllib3
from urllib3.exceptions import HTTPError, MaxRetryError, ProtocolError

from singa.datasets.sources.builtin.archives import Search
from singa.datasets.sources.builtin.catalogue import BuiltinSet, Download, Member, Progress
from singa.engine.errors import RunError, UserError

log = logging.getLogger(__name__)

SILENCE_SECONDS = 30.0
"""A slow server may take as long as it needs, but not say nothing for longer than this."""
RETRIES = urllib3.Retry(
    total=None,
    connect=0,
    read=2,
    status=2,
    other=0,
    redirect=10,
    status_forcelist=(408, 425, 429, 500, 502, 503, 504),
    backoff_factor=1.5,
    raise_on_status=False,
    respect_retry_after_header=False,
)
"""For tries in a row that bring nothing new. A mirror that cannot be reached at all is left at once."""
PIECE_BYTES = 2**18


class _MirrorError(Exception):
    pass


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
    """urllib3 retries a request, but not a body that breaks off."""
    retries, furthest = RETRIES, 0
    try:
        with _connections(url) as connections:
            while True:
                headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
                # Some mirrors refuse a library's own User-Agent.
                headers["User-Agent"] = f"singa/{version('singa-cli')}"
                response = connections.request("GET", url, headers=headers, retries=retries, preload_content=False)
                try:
                    with response:
                        return _receive(response, download, file, progress)
                except HTTPError as error:
                    if file.tell() > furthest:
                        retries, furthest = RETRIES.new(connect=RETRIES.read), file.tell()
                    retries = retries.increment("GET", url, error=ProtocolError(error))
                    log.info("%s: %s. Trying again.", url, _explained(error, file))
                    retries.sleep()
    except HTTPError as error:
        raise _MirrorError(_explained(error, file)) from error


def _connections(url: str) -> urllib3.PoolManager:
    address = urllib3.util.parse_url(url)
    proxy = urllib.request.getproxies().get(str(address.scheme))
    if not proxy or urllib.request.proxy_bypass(str(address.netloc)):
        return urllib3.PoolManager(timeout=SILENCE_SECONDS)
    through = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=through.auth and urllib.parse.unquote(through.auth))
    return urllib3.ProxyManager(through.url, proxy_headers=login, timeout=SILENCE_SECONDS)


def _receive(
    response: urllib3.BaseHTTPResponse, download: Download, file: IO[bytes], progress: Progress | None
) -> None:
    """Continues after what `file` holds, if the server can."""
    if response.status >= 300:
        raise _MirrorError(f"the server answered {response.status}")
    if not response.headers.get("Content-Range", "").startswith(f"bytes {file.tell()}-"):
        file.seek(0)
        file.truncate()
    most = 2 * sum(member.size for member in download.members) + 2**20
    total = None if response.length_remaining is None else file.tell() + response.length_remaining
    while piece := response.read1(PIECE_BYTES, decode_content=False):
        file.write(piece)
        if max(file.tell(), total or 0) > most:
            raise _MirrorError("the file is far larger than the right one")
        if progress:
            progress(download.name, file.tell(), total or max(download.size, file.tell()))


def _explained(error: BaseException, file: IO[bytes]) -> str:
    wrapped = error.reason if isinstance(error, MaxRetryError) else None
    if cause := wrapped or next((one for one in error.args if isinstance(one, Exception)), error.__cause__):
        return _explained(cause, file)
    if isinstance(error, TimeoutError):
        return f"the server was silent for {SILENCE_SECONDS:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate, or this machine's list of them, is at fault ({error.verify_message})"
    if isinstance(error, ConnectionResetError | ConnectionAbortedError | ssl.SSLEOFError | IncompleteRead):
        return f"the connection was cut after {file.tell():,} bytes"
    return f"no connection ({getattr(error, 'strerror', None) or repr(str(error)[:200])})"
