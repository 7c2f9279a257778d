"""Built-in sets: downloading from a loopback server, taking a local copy, and the cache."""

import dataclasses
import gzip
import hashlib
import http.server
import io
import json
import struct
import subprocess
import sys
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from singa.datasets.pipeline.dataset import open_dataset
from singa.datasets.sources.builtin import SETS, archives, cache, formats
from singa.datasets.sources.builtin import mirrors as mirrors_module
from singa.datasets.sources.builtin.catalogue import Download, Member
from singa.datasets.spec import DataSpec
from singa.engine.errors import RunError, UserError
from singa_cli.main import main
from support.data import everything, only
from support.shared import shared_path

RANDOM = np.random.default_rng(0)
PICTURES, LABELS = RANDOM.integers(0, 256, (30, 28, 28), np.uint8), np.arange(30, dtype=np.uint8) % 10
COLOURED = RANDOM.integers(0, 256, (30, 3, 32, 32), np.uint8)
IDX = {
    "train-images-idx3-ubyte": struct.pack(">4i", 2051, 20, 28, 28) + PICTURES[:20].tobytes(),
    "train-labels-idx1-ubyte": struct.pack(">2i", 2049, 20) + LABELS[:20].tobytes(),
    "t10k-images-idx3-ubyte": struct.pack(">4i", 2051, 10, 28, 28) + PICTURES[20:].tobytes(),
    "t10k-labels-idx1-ubyte": struct.pack(">2i", 2049, 10) + LABELS[20:].tobytes(),
}
PACKED = {f"{name}.gz": gzip.compress(content) for name, content in IDX.items()}
FIRST = next(iter(PACKED))
RECORDS = np.column_stack([LABELS, COLOURED.reshape(30, -1)]).reshape(3, -1)
CIFAR = dict(zip(["data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"], map(bytes, RECORDS), strict=True))


def member(name, content):
    return Member(name, len(content), hashlib.sha256(content).hexdigest())


def tar_of(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zip_of(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


class Mirror(http.server.BaseHTTPRequestHandler):
    """The first part of the path says how the mirror behaves."""

    def do_GET(self):
        *_, manner, name = self.path.split("/")
        is_first_try = (manner, name) not in [request[:2] for request in self.server.requests]
        self.server.requests.append((manner, name, self.headers))
        content = PACKED[name]
        if manner == "silent":
            self.server.closing.wait()
        elif manner == "missing" or (manner == "busy" and is_first_try):
            self.send_error(404 if manner == "missing" else 503)
        elif manner == "moved":
            self.answer(302, b"", Location=f"/good/{name}")
        elif manner == "cut" or (manner in ("cut-once", "ranges") and is_first_try):
            self.answer(200, content[: len(content) // 2], length=len(content))
        elif manner == "ranges":
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            self.answer(206, content[start:], **{"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"})
        elif manner == "trickle":
            start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
            span = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            self.answer(206, content[start : start + len(content) // 8], len(content) - start, **span)
        elif manner == "huge":
            self.answer(200, content, length=2**40)
        else:
            unpacked = gzip.decompress(content)
            others = {
                "page": b"<html>Service unavailable</html>",
                "wrong": gzip.compress(unpacked[:-1] + bytes([unpacked[-1] ^ 1])),
                "repacked": gzip.compress(unpacked, 1, mtime=7),
            }
            self.answer(200, others.get(manner, content))

    def answer(self, status, content, length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": str(length or len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty cache, and no way to reach a real mirror."""
    monkeypatch.setenv("SINGA_HOME", str(tmp_path / "home"))
    for name, chosen in SETS.items():
        monkeypatch.setitem(SETS, name, dataclasses.replace(chosen, mirrors=()))
    return tmp_path / "home" / "datasets"


@pytest.fixture
def small_sets(home, monkeypatch):
    idx = tuple(Download(f"{name}.gz", 1, (member(name, content),)) for name, content in IDX.items())
    cifar = (Download("cifar-10-binary.tar.gz", 1, tuple(member(*item) for item in CIFAR.items())),)
    for name, downloads in [("mnist", idx), ("cifar10", cifar)]:
        monkeypatch.setitem(
            SETS, name, dataclasses.replace(SETS[name], downloads=downloads, train_count=20, test_count=10)
        )


@pytest.fixture
def server(small_sets, monkeypatch):
    monkeypatch.setattr(mirrors_module, "RETRIES", mirrors_module.RETRIES.new(backoff_factor=0))
    monkeypatch.setenv("no_proxy", "*")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.closing = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"

        def use(*manners):
            mirrors = tuple(f"{server.url}/{manner}/" for manner in manners)
            monkeypatch.setitem(SETS, "mnist", dataclasses.replace(SETS["mnist"], mirrors=mirrors))

        server.use = use
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.closing.set()
        server.shutdown()


def assert_right(name="mnist"):
    data = open_dataset(DataSpec(source=name))
    pictures = np.concatenate([everything(data.train), everything(data.test)])
    assert np.array_equal(pictures, PICTURES[..., None] if name == "mnist" else COLOURED.transpose(0, 2, 3, 1))
    assert np.array_equal([*only(data.train.targets), *only(data.test.targets)], LABELS)


def stored_files(home):
    return [path.name for path in home.glob("*") if path.stat().st_size]


@pytest.mark.parametrize(
    ("manner", "requests"), [("good", 4), ("repacked", 4), ("moved", 8), ("busy", 8), ("cut-once", 8), ("ranges", 8)]
)
def test_training_downloads_what_it_lacks_once(server, home, manner, requests):
    server.use(manner)
    assert_right()
    assert_right()
    assert len(server.requests) == requests
    assert server.requests[0][2]["User-Agent"].startswith("singa/")
    assert stored_files(home) == ["mnist.npz"]


@pytest.mark.parametrize(
    ("manner", "words", "tries"),
    [
        ("missing", "answered 404", 1),
        ("page", "is a web page", 1),
        ("wrong", "fails the checksum", 1),
        ("huge", "far larger", 1),
        ("cut", "was cut after", 3),
    ],
)
def test_a_bad_mirror_is_explained_and_the_next_one_tried(server, home, manner, words, tries):
    server.use(manner)
    with pytest.raises(RunError, match=f"(?s){server.url}/{manner}/{FIRST}: .*{words}.*--from"):
        open_dataset(DataSpec(source="mnist"))
    assert stored_files(home) == []
    server.requests.clear()
    server.use(manner, "good")
    assert_right()
    assert [request[0] for request in server.requests] == [manner] * tries + ["good"] * 4


def test_tries_that_make_progress_are_not_counted(server):
    server.use("trickle")
    assert_right()
    assert len([request for request in server.requests if request[1] == FIRST]) >= 8


def test_a_proxy_is_used_with_its_login(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//me:a%40b@"))
    cache.install(dataclasses.replace(SETS["mnist"], mirrors=("http://127.0.0.1:9/good/",)))
    assert_right()
    assert server.requests[0][2]["Proxy-Authorization"] == "Basic bWU6YUBi"


def test_silence_times_out(server, monkeypatch):
    monkeypatch.setattr(mirrors_module, "SILENCE_SECONDS", 0.05)
    server.use("silent")
    with pytest.raises(RunError, match="was silent"):
        cache.install(SETS["mnist"])


def test_a_job_error_comes_before_any_download(server):
    server.use("good")
    with pytest.raises(UserError):
        open_dataset(DataSpec(source="mnist", augment=[{"type": "random_crop", "size": 32}]))
    assert server.requests == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-100],
        lambda content: b"",
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
        lambda content: (Path(cache.__file__).parent / "quickstart.npz").read_bytes(),
    ],
    ids=["cut", "empty", "one-bit", "another-set"],
)
def test_a_damaged_cache_is_mended(server, home, damage, caplog):
    server.use("good")
    assert_right()
    (home / "mnist.npz").write_bytes(damage((home / "mnist.npz").read_bytes()))
    (home / ".mnist.npz.123.partial").write_bytes(b"left by a process that was killed")
    assert_right()
    assert "is damaged" in caplog.text
    assert stored_files(home) == ["mnist.npz"]


def test_a_bad_setting_is_not_taken_for_a_damaged_cache(server, monkeypatch, caplog):
    server.use("good")
    assert_right()
    monkeypatch.setattr("singa.datasets.sources.arrays.archive.THREAD_PIECE_BYTES", 1000)
    monkeypatch.setenv("SINGA_THREADS", "many")
    with pytest.raises(UserError, match="SINGA_THREADS is 'many'"):
        assert_right()
    assert "is damaged" not in caplog.text


def test_only_one_of_several_processes_downloads(server):
    server.use("good")
    code = (
        "import sys; from singa.datasets.sources.builtin.catalogue import *;"
        "from singa.datasets.sources.builtin.cache import install;"
        f"print(flush=True); sys.stdin.read(); print(install({SETS['mnist']!r}))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda process: process.communicate(timeout=60)[0].strip(), processes))
    assert sorted(answers) == ["False", "True"]
    assert len(server.requests) == 4
    assert_right()


def test_a_cache_that_cannot_be_written_is_explained(server, home):
    home.parent.touch()
    with pytest.raises(RunError, match="SINGA_HOME"):
        cache.install(SETS["mnist"])


def test_the_command_takes_a_mirror_and_reports(server, home, capsys):
    assert main(["download", "MNIST", "--mirror", f"{server.url}/good", "--json"]) == 0
    output, progress = capsys.readouterr()
    result = json.loads(output)
    assert (result["path"], result["downloaded"]) == (str(home / "mnist.npz"), True)
    assert result["samples"] == {"train": 20, "test": 10}
    assert f"Downloading {FIRST}" in progress
    assert "\x1b" not in progress
    assert main(["download", "mnist"]) == 0
    assert "mnist is already in" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["minst"], "Did you mean 'mnist'"),
        (["mnist", "--from", "nowhere"], "no file or folder"),
        (["mnist", "--mirror", "some/folder"], "use --from"),
        (["mnist", "--mirror", "a", "--from", "b"], "not both"),
    ],
)
def test_the_commands_mistakes(home, capsys, arguments, words):
    assert main(["download", *arguments]) == 2
    assert words in capsys.readouterr().err


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


ARCHIVE = tar_of({f"cifar-10-batches-bin/{name}": content for name, content in reversed(CIFAR.items())})


@pytest.mark.parametrize(
    ("name", "files", "given"),
    [
        ("mnist", PACKED, ""),
        ("mnist", {f"MNIST/raw/{name.replace('-idx', '.idx')}": content for name, content in IDX.items()}, ""),
        ("mnist", {"archive.zip": zip_of(PACKED)}, "archive.zip"),
        ("mnist", {"all.tar.gz": tar_of(PACKED)}, "all.tar.gz"),
        ("cifar10", {"renamed": ARCHIVE}, "renamed"),
        ("cifar10", {"cifar-10-binary.tar.gz": ARCHIVE, "cifar-10-python.tar.gz": b"", "cifar.txt": b"notes"}, ""),
        ("cifar10", {f"cifar.tar.gz.part{part}": ARCHIVE[part * 9000 :][:9000] for part in range(12)}, ""),
        ("cifar10", {"cifar.tar.xz": tar_of(CIFAR, "w:xz")}, ""),
        ("cifar10", CIFAR, ""),
    ],
)
def test_a_local_copy_is_found_by_content(small_sets, tmp_path, name, files, given):
    write(tmp_path / "copy", files)
    assert cache.install(SETS[name], copy=tmp_path / "copy" / given)
    assert_right(name)


@pytest.mark.parametrize(
    ("name", "files", "given", "words"),
    [
        ("mnist", PACKED, FIRST, "lacks train-labels-idx1-ubyte.* the folder"),
        ("mnist", PACKED | {FIRST: PACKED[FIRST][:-99]}, "", "cannot be unpacked"),
        ("fashion-mnist", PACKED, "", "belongs to mnist"),
        ("cifar10", {"a.tgz": tar_of({"cifar-10-batches-py/test_batch": b"."})}, "a.tgz", "Python version"),
        ("cifar10", {"cifar-10-batches-py/test_batch": b"."}, "cifar-10-batches-py", "Python version"),
        ("cifar100", {"cifar-100-python.tar.gz": b"."}, "", "get cifar-100-binary.tar.gz"),
        ("cifar10", CIFAR | {"test_batch.bin": CIFAR["test_batch.bin"][:3073]}, "", "'test_batch.bin' fails"),
    ],
)
def test_a_wrong_copy_is_named(small_sets, home, tmp_path, name, files, given, words):
    write(tmp_path / "copy", files)
    with pytest.raises(UserError, match=words):
        cache.install(SETS[name], copy=tmp_path / "copy" / given)
    assert stored_files(home) == []


def test_no_member_of_an_archive_is_written_anywhere(small_sets, home, tmp_path):
    strays = {"../../cifar-stray": b"x", str(tmp_path / "cifar-stray"): b"x"}
    write(tmp_path, {"copy.tar.gz": tar_of(strays | CIFAR)})
    cache.install(SETS["cifar10"], copy=tmp_path / "copy.tar.gz")
    assert not list(tmp_path.rglob("*stray*"))
    assert stored_files(home) == ["cifar10.npz"]


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_an_oversized_member_is_refused_from_its_header(small_sets, tmp_path, kind):
    entry = tarfile.TarInfo("anything")
    entry.size, entry.type = archives.MOST_BYTES + 1, kind
    write(tmp_path, {"big.tar.gz": gzip.compress(entry.tobuf() + bytes(1024))})
    with pytest.raises(UserError, match=r"past the limit|too long"):
        cache.install(SETS["cifar10"], copy=tmp_path / "big.tar.gz")


@pytest.mark.real_data
def test_the_real_mnist(home):
    cache.install(SETS["mnist"], copy=shared_path("data/mnist"))
    data = open_dataset(DataSpec(source="mnist"))
    assert (len(data.train), only(data.train.targets)[:5].tolist()) == (60_000, [5, 0, 4, 1, 9])
    assert data.preprocessing.inputs[0].mean + data.preprocessing.inputs[0].std == pytest.approx(
        (0.1307, 0.3081), abs=1e-4
    )


@pytest.mark.real_data
def test_the_real_cifar10_in_a_repacked_archive(home):
    cache.install(SETS["cifar10"], copy=shared_path("data/cifar10"))
    data = open_dataset(DataSpec(source="cifar10"))
    assert only(data.train.targets)[:10].tolist() == [6, 9, 9, 4, 1, 1, 2, 7, 8, 3]
    assert only(data.test.targets)[:10].tolist() == [3, 8, 8, 0, 6, 6, 1, 6, 3, 1]
    assert data.preprocessing.inputs[0].mean == pytest.approx((0.4914, 0.4822, 0.4465), abs=1e-4)
    assert data.preprocessing.inputs[0].std == pytest.approx((0.2470, 0.2435, 0.2616), abs=1e-4)


@pytest.mark.real_data
def test_cifar100_records_give_their_fine_labels():
    with tarfile.open(shared_path("data/cifar100-sample/cifar-100-binary.tar.gz")) as archive:
        train, test, names = (
            archive.extractfile(f"cifar-100-binary/{name}").read()
            for name in ("train.bin", "test.bin", "fine_label_names.txt")
        )
    arrays = formats.parse(SETS["cifar100"], [train, test])
    assert np.bincount(arrays["y_train"]).tolist() == [5] * 100
    assert arrays["x_test"][-1].transpose(2, 0, 1).tobytes() == test[-3072:]
    assert SETS["cifar100"].classes == tuple(names.decode().split())
