"""The command, the guards and the API, without a browser."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from starlette.testclient import TestClient

from sceneforge import compose, read_image, read_scenes
from sceneforge.codec import compress_graph
from sceneforge.editing.script import parse_script
from sceneforge.errors import SceneforgeError
from sceneforge.formats import decode_scenes, encode_scenes
from sceneforge.grammar import bundled_text
from sceneforge.nets import shipped_weights
from sceneforge.photo.steps import parse_steps
from sceneforge.web.app import create_app
from sceneforge.web.memory import MAX_UPLOAD_BYTES, Replay
from sceneforge.web.networks import Networks
from sceneforge.web.work import Work, script_file

OWN = "http://127.0.0.1:8642"
SCENE = compose([("large red rubber cube", (0, 0)), ("small blue metal sphere", (2, 2))])


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app(Networks()), OWN) as client:
        yield client


def opened(client, data, name="scene.json"):
    return {"file": client.post("/api/upload", content=data).json(), "name": name}


@pytest.mark.skipif(os.name != "posix", reason="sends Ctrl+C as a signal")
def test_serve_listens_on_loopback_without_torch_until_interrupted():
    psutil = pytest.importorskip("psutil")
    command = [
        sys.executable,
        "-c",
        "from sceneforge.cli.main import main; main()",
        "serve",
        "--port=0",
        "--no-browser",
    ]
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        address = re.search(r"http://\S+", process.stdout.readline())[0]
        assert b"<title>sceneforge</title>" in build_opener(ProxyHandler({})).open(address, timeout=120).read()
        running = psutil.Process(process.pid)
        assert {each.laddr.ip for each in running.net_connections()} == {"127.0.0.1"}
        assert sys.platform != "linux" or not any("libtorch" in each.path for each in running.memory_maps())
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
    finally:
        process.kill()


def test_a_taken_port_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        answer = cli("serve", "--port", port, "--no-browser")
    assert answer == (2, "", f"sceneforge: port {port} is in use; choose another with --port\n")


def test_weights_go_to_the_network_of_their_kind(tmp_path):
    parser, layout = shipped_weights("parser"), shipped_weights("layout")
    assert Networks([layout, parser]).options("parser") == ["--weights", str(parser)]
    with pytest.raises(SceneforgeError, match="holds no weights"):
        Networks([tmp_path])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": OWN}, 200),
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),  # As through an SSH tunnel.
        ({"host": "example.org:8642", "origin": "http://example.org:8642"}, 400),
        ({"host": "127.0.0.1.example.org"}, 400),
        ({"origin": "http://example.org"}, 403),
        ({"origin": "http://127.0.0.1:8643"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(client, headers, status):
    assert client.get("/", headers=headers).status_code == status
    assert client.post("/api/upload", content=b"x", headers=headers).status_code == status


def test_the_page_loads_nothing_from_elsewhere_and_cannot_be_framed(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy


def test_uploads_are_limited_with_or_without_a_length(client):
    data = bytes(MAX_UPLOAD_BYTES + 1)
    assert client.post("/api/upload", content=data).status_code == 413
    assert client.post("/api/upload", content=iter([data])).status_code == 413


def test_no_path_that_a_request_names_is_read(client, tmp_path):
    (grammar := tmp_path / "mine.yaml").write_text(bundled_text("clevr"))
    (scenes := tmp_path / "mine.json").write_bytes(encode_scenes([SCENE]))
    answer = client.post("/api/grammar/samples", json={"text": f"\nextends: {grammar}"}).json()
    assert answer["line"] == 2 and answer["message"].startswith("unknown grammar")
    assert "not a grammar" in client.post("/api/grammar/samples", json={"text": str(grammar)}).json()["message"]
    assert client.post("/api/scene/show", json={"file": str(scenes), "name": "mine.json"}).status_code == 410
    assert "is empty" in client.post("/api/scene/show", json=opened(client, b"", str(scenes))).json()["message"]
    assert client.get("/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    ("route", "data", "more", "message"),
    [
        ("scene/show", b"hello", {"name": "a.sfg"}, "a.sfg: "),
        ("scene/show", encode_scenes([SCENE]), {"index": 1}, "scene.json: has no scene 1; it holds 1"),
        ("scene/show", encode_scenes([SCENE]), {"typed": "remove cylinder"}, "matches no object"),
        ("scene/show", encode_scenes([SCENE]), {"view": "x-ray"}, "not understood"),
        ("scene/drag", encode_scenes([SCENE]), {"id": 7, "start": [1, 1], "to": [2, 2]}, "has no object #7"),
        ("scene/spot", encode_scenes([SCENE]), {"to": [240, -900]}, "above the horizon"),
        ("photo/show", b"hello", {"name": "a.png"}, "a.png: is not an image"),
    ],
    ids=range(7),
)
def test_a_mistake_is_a_message(client, route, data, more, message):
    answer = client.post(f"/api/{route}", json=opened(client, data) | more)
    assert answer.is_client_error and message in answer.json()["message"]


def test_a_scene_that_the_refiner_cannot_draw_is_traced_with_the_reason(client):
    words = replace(SCENE.vocabulary, colors={"mauve": (150, 100, 150)})
    work = opened(client, encode_scenes([compose([("large mauve rubber cube", (0, 0))], vocabulary=words)]))
    shown = client.post("/api/scene/show", json=work | {"view": "refiner"}).json()
    assert shown["view"] == "trace" and "mauve" in shown["warning"]


def test_the_script_of_a_compressed_scene_runs_on_that_file(client, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work = opened(client, compress_graph(SCENE, lossy=True), "-a b.sfg")
    shown = client.post("/api/scene/show", json=work | {"typed": "add cylinder; move #0 anywhere"}).json()
    assert all(re.search(r"(at|to) -?\d", step) for step in shown["steps"])
    files = {
        kind: client.post("/api/scene/download", json=work | {"steps": shown["steps"], "kind": kind}).content
        for kind in ("start", "script", "image")
    }
    for kind in ("start", "script"):
        Path(shown["downloads"][kind]).write_bytes(files[kind])
    assert cli(*shlex.split(shown["command"])[1:])[0] == 0
    np.testing.assert_array_equal(read_image(shown["downloads"]["image"]), read_image(files["image"]))


def test_the_samples_are_the_first_of_the_command_shown(client, cli, tmp_path):
    draft = {"text": bundled_text("clevr"), "where": " 4 objects\n\nno metal sphere\n", "seed": 3}
    _, _, grammar, *options, _, _ = shlex.split(client.post("/api/grammar/samples", json=draft).json()["command"])
    assert cli("sample", grammar, *options, "-n", 3, "-o", tmp_path / "s.json")[0] == 0
    (ours,) = decode_scenes(client.post("/api/grammar/scene", json=draft | {"index": 2}).content)
    assert len(ours.objects) == 4
    assert ours.objects == read_scenes(tmp_path / "s.json")[2].objects


@given(st.text("ab -.;#'\"$`/\n\r\x85\u2028é", min_size=1))
def test_any_file_name_stays_one_word_of_a_comment(name):
    work = Work(file="", name=name)
    command = work.command("edit", work.label, [])
    _, _, source, _, script, _, output = shlex.split(command)
    assert source.removeprefix("./") == work.label and len({source, script, output}) == 3
    assert not any(word.startswith("-") for word in (source, script, output))
    text = script_file(command, ["remove 1,2,3,4"]).decode()
    assert [line.text for line in parse_script(text)] == list(map(str, parse_steps(text))) == ["remove 1,2,3,4"]


@given(st.lists(st.text("ab", max_size=5)), st.integers(1, 4))
def test_a_replay_gives_the_same_whatever_it_remembers(visits, capacity):
    applied = []
    replay = Replay("", lambda state, step: applied.append(step) or state + step, capacity)
    for steps in visits:
        assert replay.after(tuple(steps)) == steps
        before = len(applied)
        assert replay.after((*steps, "c")) == f"{steps}c" and len(applied) <= before + 1
