"""Downloads, from a server that these tests start on loopback."""

import hashlib
import shlex
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import kgxai
from kgxai.data.catalogue import CATALOGUE, PublicData, PublicFile
from kgxai.errors import DataError
from tests.helpers import run, run_json

FILES = {"interactions.csv": b"user,item\na,x\nb,y\n", "names.csv": b"type,id,name\nitem,x,X\n"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            self.send_error(404)
            return
        content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", len(content) + self.server.missing_bytes)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves the dataset "tiny". No entry of the catalogue keeps its real address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.url = f"http://127.0.0.1:{served.server_port}"
        served.files = {f"/tiny/{name}": content for name, content in FILES.items()}
        served.asked, served.missing_bytes = [], 0
        files = tuple(
            PublicFile(n, len(c), hashlib.sha256(c).hexdigest()) for n, c in FILES.items()
        )
        tiny = PublicData("tiny", "Two rows", "By us.", "Be kind.", "our page", "", files)
        for data in (*CATALOGUE.values(), tiny):
            monkeypatch.setitem(
                CATALOGUE, data.name, replace(data, url=f"{served.url}/{data.name}")
            )
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_fetch_gives_credit_terms_and_a_command_that_works(server, tmp_path):
    shown = run("data", "fetch", "tiny", "--to", "my data").stdout
    assert contents(tmp_path / "my data") == FILES
    assert all(part in shown for part in ("By us.", "Be kind.", "our page"))
    assert run_json(*shlex.split(shown.split("Next: kgxai")[1]))["users"] == 2


def test_a_good_file_is_reused_and_a_wrong_one_replaced(server, tmp_path):
    assert kgxai.fetch_data("tiny").downloaded == list(FILES)
    (tmp_path / "tiny" / "names.csv").write_text("damaged")
    server.asked.clear()
    again = run_json("data", "fetch", "tiny")
    assert (again["reused"], again["downloaded"]) == (["interactions.csv"], ["names.csv"])
    assert server.asked == ["/tiny/names.csv"]
    assert contents(tmp_path / "tiny") == FILES


def test_a_mirror_stands_in_for_the_source(server):
    server.files = {f"/mirror{path}": content for path, content in server.files.items()}
    run_json("data", "fetch", "tiny", "--mirror", f"{server.url}/mirror/")
    assert server.asked == list(server.files)


@pytest.mark.parametrize(
    ("sent", "message"),
    [(b"wrong", "SHA-256"), (FILES["names.csv"] * 9, "SHA-256"), (None, "status 404")],
)
def test_a_wrong_answer_leaves_only_the_good_files(server, tmp_path, sent, message):
    del server.files["/tiny/names.csv"]
    server.files |= {"/tiny/names.csv": sent} if sent else {}
    result = run("data", "fetch", "tiny")
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr
    assert list(contents(tmp_path / "tiny")) == ["interactions.csv"]


def test_a_transfer_that_breaks_off_leaves_nothing(server, tmp_path):
    server.missing_bytes = 5
    with pytest.raises(DataError, match="broke off"):
        kgxai.fetch_data("tiny")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("listens", "message"), [(False, "the network"), (True, "within 0.2 s")])
def test_a_server_that_is_down_or_silent_gives_a_message(server, listens, message):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        if listens:
            own.listen()
        mirror = f"http://me:hidden@127.0.0.1:{own.getsockname()[1]}"
        result = run("data", "fetch", "tiny", "--mirror", mirror, "--timeout", 0.2)
    assert result.exit_code == 1
    assert message in result.stderr
    assert "hidden" not in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tinny", "choose from amazon"),
        ("tiny --mirror a/folder", "must be an address"),
        ("tiny --timeout 0", "must be above 0"),
        ("tiny --to file", "is a file"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(server, tmp_path, arguments, message):
    (tmp_path / "file").touch()
    result = run("data", "fetch", *arguments.split())
    assert (result.exit_code, server.asked) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize("name", list(CATALOGUE))
def test_the_catalogue_has_the_hashes_of_the_published_files(real_data, server, tmp_path, name):
    published = contents(real_data / name)
    server.files = {f"/{name}/{file}": content for file, content in published.items()}
    kgxai.fetch_data(name)
    assert contents(tmp_path / name) == published


def test_listing_imports_no_torch():
    code = (
        "import sys; from kgxai.cli import main; main(['data', 'list'], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert all(name in shown.stdout for name in CATALOGUE)
    assert [data["name"] for data in run_json("data", "list")] == list(CATALOGUE)
