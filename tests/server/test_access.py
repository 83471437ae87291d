"""Who is answered. Every server here listens on loopback."""

import socket

import httpx2
import pytest

import kgxai
from kgxai.errors import UsageError
from kgxai.server.access import Access
from tests.helpers import run

TOKEN = "correct-horse-battery"
BEARER = {"authorization": f"Bearer {TOKEN}"}


def status(access, **headers):
    refusal = access.refusal(headers, private=True)
    return refusal.status if refusal else 200


@pytest.mark.parametrize(
    ("host", "origin", "expected"),
    [
        ("127.0.0.1:8000", None, 200),
        ("LOCALHOST:9000", "http://localhost:9000", 200),  # through an SSH tunnel
        ("[::1]:8000", "http://[::1]:8000", 200),
        ("shop.example:8000", "http://shop.example:8000", 403),  # a name pointed at loopback
        ("localhost.shop.example", None, 403),
        ("127.0.0.1.shop.example", None, 403),
        ("shop.example@localhost", None, 403),
        ("0.0.0.0:8000", None, 403),
        ("", None, 403),
        ("localhost:8000", "http://shop.example", 403),
        ("localhost:8000", "http://localhost:3000", 403),
        ("localhost:8000", "null", 403),
    ],
)
def test_loopback_answers_only_its_own_names_and_page(host, origin, expected):
    headers = {"host": host} | ({"origin": origin} if origin else {})
    assert status(Access("127.0.0.1"), **headers) == expected


def test_another_address_takes_addresses_and_allowed_names_with_the_token():
    access = Access("0.0.0.0", TOKEN, ["Recs.example:443"])
    for host in ("192.0.2.7:8000", "recs.example", socket.gethostname(), "localhost"):
        assert status(access, host=host, origin=f"https://{host}", **BEARER) == 200
        assert status(access, host=host) == 401
    assert status(access, host="shop.example", **BEARER) == 403
    for wrong in (TOKEN, f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer ü"):
        assert status(access, host="localhost", authorization=wrong) == 401


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            (["--host", host], "needs a token")
            for host in ("0.0.0.0", "::", "", "0", "recs.example")
        ),
        (["--allow-host", "recs.example"], "needs a token"),
        (["--host", "0.0.0.0", "--token", ""], "16 to 512"),
        (["--token", "secret"], "16 to 512"),
        (["--token", TOKEN, "--allow-host", "https://recs.example"], "a name like"),
        (["--port", "70000"], "between 0 and 65535"),
    ],
)
def test_an_unsafe_or_impossible_address_is_refused_before_anything_is_loaded(options, cause):
    result = run("serve", "-w", "nowhere", *options)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UsageError, match=f"port {port}: Address already in use; choose"):
            kgxai.Server(port=port)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setattr("kgxai.server.listening.find_spec", lambda name: None)
    assert "pip install '.[serve]'" in run("serve").stderr


def test_a_running_server_guards_every_route(copied, serving):
    with serving(copied, token=TOKEN) as url, httpx2.Client(base_url=url) as client:
        assert url.startswith("http://127.0.0.1:")
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods:
                assert client.request(method, path).status_code == 401
                for foreign in ({"Host": "shop.example"}, {"Origin": "http://shop.example"}):
                    assert client.request(method, path, headers=BEARER | foreign).status_code == 403
        assert client.get("/", headers={"Host": "shop.example"}).status_code == 403
        assert client.get("/static/%2e%2e/api.py").status_code == 404
        assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]

        # A form on another site can send JSON, but cannot say that it is.
        item = client.get("/api/recommend?user=u001", headers=BEARER).json()[0]["item"]
        body = f'{{"user": "u001", "item": "{item}"}}'
        form = BEARER | {"Content-Type": "text/plain"}
        assert client.post("/api/feedback", content=body, headers=form).status_code == 415
    assert kgxai.list_feedback(workspace=copied) == []
