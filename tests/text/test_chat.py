"""The language-model annotator, against a server on loopback."""

import json
import logging
import threading
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from kgxai.errors import KgxaiError, UsageError
from kgxai.text.concepts import endpoint
from kgxai.text.concepts.chat import ChatSettings, annotate
from kgxai.text.concepts.replies import read_reply

KEY = "sk-test/0123456789abcdef"
WORDS = ["cheap", "price", "loud", "tone"]
RIGHT = {"cheap": "price", "price": "price", "loud": "sound", "tone": "sound"}


def answer(status, body=b"", **headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    def send(handler):
        handler.send_response(status)
        for name, value in ({"Content_Length": len(content)} | headers).items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(content)

    return send


def says(content, finish="stop"):
    return answer(200, {"choices": [{"message": {"content": content}, "finish_reason": finish}]})


GOOD = says(json.dumps(RIGHT))


@pytest.fixture
def service(tmp_path, monkeypatch):
    """It gives `replies` in turn, and the last one from then on. Waits are noted, not spent."""
    state = SimpleNamespace(replies=[GOOD], requests=[], waits=[], cache=tmp_path / "cache")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            with suppress(OSError):
                (state.replies.pop(0) if len(state.replies) > 1 else state.replies[0])(self)

        def log_message(self, *_):
            pass

    def ask(batches=(WORDS,), **settings):
        settings = {"endpoint": state.url, "chat_model": "tiny"} | settings
        return annotate(batches, ChatSettings(**settings), state.cache)

    clock = SimpleNamespace(sleep=state.waits.append, monotonic=time.monotonic)
    monkeypatch.setattr(endpoint, "time", clock)
    monkeypatch.delenv("KGXAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url, state.ask = f"http://127.0.0.1:{server.server_port}/v1", ask
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_words_are_sent_to_the_named_model_and_come_back_in_concepts(service, ending):
    assert service.ask(endpoint=service.url + ending) == (RIGHT, [])
    (request,) = service.requests
    assert (request.path, request.body["model"]) == ("/v1/chat/completions", "tiny")
    assert request.body["messages"][-1]["content"].endswith("cheap, price, loud, tone")


@pytest.mark.parametrize(
    "text",
    [
        'Sure {see [1]}:\n```json\n{"price": ["cheap", "price"], "sound": ["loud", "tone"]}\n```!',
        '{"Cheap": "PRICE", "price": "Price", "gold": "metal", "loud": "sound", "tone": "sound"}',
        '{"cheap": "price", "price": "price", "loud": "sound", "tone": "sound", "cheap": "x"}',
        '{"cheap": "price, money", "price": "price", "loud": "sound", "tone": "sound", "hu',
        json.dumps(RIGHT)[:-1] + ', "cheap": "cheap", "cheap": "cheap", "che',
        json.dumps(RIGHT)[:-1],
        '{"cheap": ["price"], "price": ["price"], "loud": ["sound"], "tone": ["sound"]}',
        '{"cheap": "price", "price": "price", "loud": "sound", "tone": "sound",}',
        "{'cheap': 'price', 'price': 'price', 'loud': 'sound', 'tone': 'sound'}",
        '{"price": ["cheap", "price"], "sound": ["loud"], "sound": ["tone", "cheap", 7, null]}',
        '{"price": ["cheap", "price"], "sound": ["loud", "tone", "tone", "tone", "to',
        "{'price': ['cheap', 'price'], 'sound': ['loud', 'tone',],}",
        '{"concepts": {"price": "cheap, price", "sound": {"words": ["loud", "tone"]}}}',
        '[{"name": "price", "words": ["cheap", "price"]}, {"name": "sound", "words": "loud,tone"}]',
        "\n".join(json.dumps({"word": word, "concept": name}) for word, name in RIGHT.items()),
        json.dumps({word: {"concept": name} for word, name in RIGHT.items()}),
        '<think>{"cheap": "wrong"}</think>' + json.dumps(RIGHT),
        "Here they are:\n1. **Price**: cheap, price\n2. **Sound**: loud, tone.\nHope it helps",
        "### Price\n- cheap\n- price\n\nSound:\n* loud\n* tone",
        "cheap -> price\nprice -> price\nloud -> sound\ntone -> sound",
    ],
)
def test_a_reply_is_read_in_whatever_shape_it_comes(text):
    assert read_reply(text, WORDS) == RIGHT


def test_a_name_that_was_cut_off_is_not_used():
    assert read_reply('{"cheap": "price", "loud": "sou', WORDS) == {"cheap": "price"}
    assert read_reply('{"loud": "sou', WORDS) == {}


def test_names_are_made_harmless_or_left_out():
    names = ["=Pri\u202ece\x07\n\ud800", "very " * 5000, "Other", "+-"]
    assert read_reply(json.dumps(dict(zip(WORDS, names, strict=True))), WORDS) == {
        "cheap": "pri ce"
    }


@pytest.mark.parametrize("text", ["", "I cannot.", "[" * 2000, '{"a":' * 1200, str(WORDS), "7"])
def test_nonsense_places_nothing(text):
    assert read_reply(text, WORDS) == {}


def test_omitted_words_are_absent_and_names_merge_over_batches(service):
    parts = [{"type": "text", "text": '{"bucks": "PRICE", "cheap": "size"}'}]
    service.replies = [says('{"cheap": "Price", "loud": "so', "length"), says(parts), says(None)]
    found, notes = service.ask([WORDS, [], ["bucks", "cheap"], ["strap"]])
    assert found == {"cheap": "price", "bucks": "price"}
    assert [note.rpartition(": ")[2] for note in notes] == ["4", "1", "1"]


def test_one_concept_for_everything_is_pointed_out(service):
    words = [f"w{n}" for n in range(30)]
    service.replies = [says(json.dumps({"music": words}))]
    assert "looks poor" in service.ask([words])[1][0]


@pytest.mark.parametrize(("batches", "asked"), [(1, 1), (9, 3)])
def test_useless_replies_stop_the_run_early_and_are_not_kept(service, batches, asked):
    service.replies = [says("As an AI\x1b[2J, no.")]
    with pytest.raises(KgxaiError, match=r"tiny placed only 0 of .*As an AI \[2J, no"):
        service.ask([[f"w{n}"] for n in range(batches)])
    assert len(service.requests) == asked
    assert not service.cache.exists()


def test_an_interrupted_run_resumes(service):
    batches = [WORDS[:2], WORDS[2:]]
    service.replies = [GOOD, answer(500), GOOD]
    with pytest.raises(KgxaiError, match="answered 500"):
        service.ask(batches, chat_retries=0)
    assert service.ask(batches) == (RIGHT, ["replies that came from the cache: 1"])
    assert len(service.requests) == 3
    next(service.cache.iterdir()).write_text('{"text": ')
    assert service.ask(batches)[0] == RIGHT
    assert len(service.requests) == 4
    service.ask(batches, chat_model="other")
    assert len(service.requests) == 6


def test_a_cut_reply_is_asked_for_again_only_with_more_room(service):
    service.replies = [says('{"cheap": "price", "pr', "length"), GOOD]
    assert [len(service.ask(chat_tokens=n)[0]) for n in (9, 9, 99)] == [1, 1, 4]


def test_passing_failures_are_retried_with_bounded_waits(service):
    service.replies = [
        answer(503, Retry_After="soon"),
        answer(200, b"{", Content_Length=99),
        answer(429, Retry_After=7),
        answer(429, Retry_After=10**6),
        GOOD,
    ]
    assert service.ask(chat_retries=4)[0] == RIGHT
    assert service.waits == [1, 2, 7, 60]


@pytest.mark.parametrize(
    ("reply", "asked", "message"),
    [
        (answer(401), 1, "answered 401; set KGXAI_API_KEY"),
        (answer(404, {"error": {"message": "no such model"}}), 1, "no such model.*/v1"),
        (answer(500), 4, r"answered 500 \(4 tries\)"),
        (lambda handler: None, 4, "could not be reached, or broke off"),
        (answer(400), 2, "answered 400"),
        (answer(307, Location="/elsewhere"), 1, "a redirect, which is not followed"),
        (answer(200, b"<html>"), 1, "did not answer with a chat completion"),
        (answer(200, {"choices": []}), 1, "did not answer with a chat completion"),
        (answer(200, b" " * (endpoint.MOST_BYTES + 1)), 1, "more than 1,048,576 bytes"),
    ],
)
def test_a_failure_is_named_after_a_bounded_number_of_tries(service, reply, asked, message):
    service.replies = [reply]
    with pytest.raises(KgxaiError, match=message):
        service.ask()
    assert len(service.requests) == asked


def test_a_model_that_refuses_the_options_is_asked_without_them(service):
    service.replies = [answer(400), GOOD]
    assert service.ask([WORDS[:2], WORDS[2:]])[0] == RIGHT
    assert ["max_tokens" in request.body for request in service.requests] == [True, False, False]


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_reply_that_trickles_runs_out_of_time(service, start):
    done = threading.Event()

    def trickle(handler):
        handler.wfile.write(start)
        for _ in range(1000):
            done.wait(0.02)
            handler.wfile.write(b" ")

    service.replies, began = [trickle], time.monotonic()
    with pytest.raises(KgxaiError, match=r"no whole reply in 0\.2 seconds.*chat_timeout"):
        service.ask(chat_timeout=0.2, chat_retries=0)
    done.set()
    assert time.monotonic() - began < 10


@pytest.mark.parametrize("key", [None, KEY])
def test_only_its_own_variable_gives_the_key(service, monkeypatch, tmp_path, key):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_API_KEY", "other")
    monkeypatch.setattr(endpoint, "_is_loopback", lambda host: False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    if key:
        monkeypatch.setenv("KGXAI_API_KEY", f"{key}\n")
    notes = service.ask()[1]
    assert service.requests[0].headers["Authorization"] == (key and f"Bearer {key}")
    assert any("unencrypted" in note for note in notes) == bool(key)


@pytest.mark.parametrize(
    "reply",
    [
        answer(401, {"error": f"wrong key {KEY[:-2]}**"}),
        answer(500, {"error": {"message": f"{'x' * 180} {KEY}"}}),
        answer(502, f"<p>{KEY}</p>".encode()),
        answer(302, Location=f"/login?key={KEY}"),
        lambda handler: handler.wfile.write(f"{KEY}\r\n".encode()),
        says(f"Your key is {KEY}"),
        says(json.dumps(RIGHT | {"tone": KEY}).replace("/", "\\/")),
    ],
)
def test_a_key_that_the_server_echoes_is_neither_shown_nor_stored(
    service, monkeypatch, caplog, reply
):
    monkeypatch.setenv("KGXAI_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    service.replies = [reply]
    try:
        shown = str(service.ask())
    except KgxaiError:
        shown = traceback.format_exc()
    stored = "".join(file.read_text() for file in service.cache.glob("*"))
    assert "0123456789" not in shown + caplog.text + stored


def test_a_key_that_cannot_be_a_header_is_refused_unseen(service, monkeypatch):
    monkeypatch.setenv("KGXAI_API_KEY", "secret\nmore")
    with pytest.raises(UsageError, match="KGXAI_API_KEY holds") as error:
        service.ask()
    assert "secret" not in str(error.value)
    assert not service.requests


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace("//", "//ann:secret@"), "credentials or a query"),
        (lambda url: f"{url}?key=secret", "credentials or a query"),
        (lambda url: url.removeprefix("http://"), "not an http or https URL"),
        (lambda url: url.replace("/v1", "secret/v1"), "not an http or https URL"),
        (lambda url: f"{url} secret", "not an http or https URL"),
        (lambda url: "", "`chat_model` needs `endpoint`"),
    ],
)
def test_an_unfit_endpoint_is_refused_and_not_repeated(service, change, message):
    with pytest.raises(UsageError, match=message) as error:
        service.ask(endpoint=change(service.url))
    assert "secret" not in str(error.value)
    assert not service.requests


def test_there_is_no_default_service_or_model(service):
    ChatSettings().check()
    with pytest.raises(UsageError, match="only if `endpoint`"):
        service.ask(endpoint="", chat_model="")
    with pytest.raises(UsageError, match="needs `chat_model`"):
        service.ask(chat_model="")
