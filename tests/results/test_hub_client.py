"""The installed hub client against a server on loopback. It reads its settings once, so it runs in a process."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytest.importorskip("huggingface_hub")

INDEX = "model.safetensors.index.json"


def index(*files):
    return json.dumps({"weight_map": {f"{file}.{part}": file for file in files for part in "ab"}}).encode()


SETTINGS = {"pretrained_cfg": {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}}
FILES = {
    "whole": {"model.safetensors": b"weights", "config.json": json.dumps(SETTINGS).encode()},
    "bare": {"model.safetensors": b"weights"},
    "garbled": {"model.safetensors": b"weights", "config.json": b"[1, 2"},
    "pickled": {"pytorch_model.bin": b"pickle"},
    "sharded": {INDEX: index("1.safetensors", "2.safetensors"), "1.safetensors": b"wei", "2.safetensors": b"ghts"},
    "holed": {INDEX: index("1.safetensors", "2.safetensors"), "1.safetensors": b"wei"},
    "escaping": {INDEX: index("../1.safetensors")},
}
REFUSALS = {"missing": (401, "RepoNotFound"), "gated": (403, "GatedRepo"), "forbidden": (403, "Other")}
SCRIPT = """
import json, sys
from singa.engine.errors import SingaError
from singa_cli.store.hub import fetch_pretrained

def outcome(name):
    try:
        found = fetch_pretrained(f"hf:owner/{name}")
    except SingaError as error:
        return [type(error).__name__, str(error)]
    return ["".join(shard.read_text() for shard in found.shards), found.normalization and found.normalization.std]

print(json.dumps({name: outcome(name) for name in sys.argv[1:]}))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        _, _, model, *_, name = self.path.split("/")
        content = FILES.get(model, {}).get(name, b"")
        status, code = REFUSALS.get(model, (200, "") if content else (404, "EntryNotFound"))
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": "a" * 40, "ETag": f'"{len(content):040}"'}
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def fetch(home, port, *names, **settings):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))}
    environment |= {"HF_HOME": str(home), "HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", **settings}
    done = subprocess.run([sys.executable, "-c", SCRIPT, *names], env=environment, capture_output=True, timeout=100)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hub")


@pytest.fixture(scope="module")
def online(home):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            return fetch(home, server.server_port, *FILES, *REFUSALS, "a--b")
        finally:
            server.shutdown()


@pytest.fixture
def dead_port():
    """Held, so that nothing else can take it, but refusing every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_weights_come_with_their_normalisation_where_it_is_published(online):
    outcomes, _ = online
    assert outcomes["whole"] == ["weights", [0.5, 0.6, 0.7]]
    assert outcomes["bare"] == outcomes["garbled"] == ["weights", None]


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("missing", "UserError", "has no model owner/missing"),
        ("a--b", "UserError", "has no model owner/a--b"),
        ("gated", "UserError", "Accept its terms"),
        ("pickled", "UserError", "has no model.safetensors"),
        ("holed", "UserError", "lacks 2.safetensors"),
        ("escaping", "UserError", "is no list of safetensors files"),
        ("forbidden", "RunError", "403"),
    ],
)
def test_a_refusal_names_its_cause(online, name, kind, words):
    outcomes, _ = online
    assert outcomes[name][0] == kind
    assert words in outcomes[name][1]


def test_every_shard_is_fetched_once_and_then_served_without_a_network(home, online, dead_port):
    assert online[0]["sharded"] == fetch(home, dead_port, "sharded")[0]["sharded"] == ["weights", None]


def test_no_progress_bar_is_drawn_off_a_terminal(online):
    _, noise = online
    assert b"\r" not in noise
    assert b"\x1b" not in noise


def test_without_a_network_the_cache_serves_and_the_rest_fails_with_the_cause(home, online, dead_port):
    outcomes, _ = fetch(home, dead_port, "whole", "bare", "new")
    assert (outcomes["whole"], outcomes["bare"]) == (online[0]["whole"], online[0]["bare"])
    assert outcomes["new"][0] == "RunError"
    assert "refused" in outcomes["new"][1]


def test_offline_mode_is_named(home, dead_port):
    outcomes, _ = fetch(home, dead_port, "new", HF_HUB_OFFLINE="1")
    assert "HF_HUB_OFFLINE" in outcomes["new"][1]
