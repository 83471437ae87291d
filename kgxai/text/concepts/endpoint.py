"""A client for the chat completions of an OpenAI-compatible service."""

import ipaddress
import json
import os
import re
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from kgxai.core.progress import log
from kgxai.errors import KgxaiError, UsageError

KEY_VARIABLE = "KGXAI_API_KEY"
MOST_BYTES = 1 << 20
# Seconds: the first wait between two tries, which then doubles, and the longest.
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0

_EXAMPLE = "such as http://localhost:8080/v1"
_PATH = "/chat/completions"
_PASSING = {408, 409, 425, 429, 500, 502, 503, 504, 529}


class EndpointError(KgxaiError):
    """A service that cannot be reached, refuses, or answers nothing of use."""


class Completion(NamedTuple):
    text: str
    cut_short: bool


class _Response(NamedTuple):
    status: int
    retry_after: str
    body: bytes


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follow none. With only `allow_redirects=False` its body is read, however long."""


def check_url(url: str) -> None:
    """The messages do not repeat the URL, as it may hold a secret."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if re.search("[@?#]", url) or (len(key) >= 16 and key in url):
        raise UsageError(
            "the endpoint's URL holds credentials or a query, and settings are stored; give the "
            f"bare URL, {_EXAMPLE}, and put the key in the environment variable {KEY_VARIABLE}"
        )
    try:
        parts = urlsplit(url)
        fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        requests.Request("POST", url).prepare()
    except ValueError:
        fit = False
    if not fit or not url.isprintable() or re.search(r"[\s\\]", url):
        raise UsageError(f"the endpoint is not an http or https URL; give one {_EXAMPLE}")


class Endpoint:
    def __init__(self, url: str, model: str, timeout: float, retries: int) -> None:
        check_url(url)
        self.url = url.rstrip("/").removesuffix(_PATH) + _PATH
        self.model, self._timeout, self._retries = model, timeout, retries
        self._local, self._takes_options = _is_loopback(urlsplit(url).hostname or ""), True
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise UsageError(
                f"{KEY_VARIABLE} holds a space or a non-ASCII character; set it to the key alone"
            )

    @property
    def exposes_key(self) -> bool:
        return bool(self._key) and not self._local and urlsplit(self.url).scheme == "http"

    def complete(self, messages: list[dict[str, str]], most_tokens: int) -> Completion:
        request = {"model": self.model, "messages": messages, "stream": False}
        if self._takes_options:
            response = self._post(request | {"temperature": 0, "max_tokens": most_tokens})
            # Reasoning models refuse both options, and one with a short context the second.
            self._takes_options = response.status not in (400, 422)
        if not self._takes_options:
            response = self._post(request)
        if response.status != 200:
            raise self._refusal(response)
        match _parsed(response.body):
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                text = self._without_key(_text_of(message.get("content")))
                return Completion(text, choice.get("finish_reason") == "length")
        raise EndpointError(
            f"{self.url} did not answer with a chat completion{self._said(response.body)}; "
            f"give the base URL of an OpenAI-compatible service, {_EXAMPLE}"
        )

    def quote(self, text: str) -> str:
        """Return the start of a server's text, fit for a message."""
        text = "".join(c if c.isprintable() else " " for c in self._without_key(text))
        text = " ".join(text.split())
        return repr(text[:200] + "…" * (len(text) > 200))

    def _post(self, request: dict[str, Any]) -> _Response:
        """urllib3's Retry would not cover a reply that breaks off, or one that trickles."""
        for tried in range(self._retries + 1):
            wait, fix = FIRST_WAIT * 2**tried, "check that the service is running"
            try:
                response = self._in_time(request)
            except (TimeoutError, requests.Timeout):
                cause = f"gave no whole reply in {self._timeout:g} seconds"
                fix = "raise `chat_timeout` if the model is slow, or lower `chat_tokens`"
            except requests.exceptions.SSLError:
                raise EndpointError(
                    f"no secure connection to {self.url} could be made; check that it speaks "
                    "https, and name a private certificate authority in REQUESTS_CA_BUNDLE"
                ) from None
            except (OSError, ValueError):  # their text may repeat what was sent
                cause = "could not be reached, or broke off"
            else:
                if response.status not in _PASSING:
                    return response
                cause = f"answered {response.status}{self._said(response.body)}"
                fix, wait = "try again later", max(wait, _seconds(response.retry_after))
            if tried < self._retries:
                wait = min(wait, LONGEST_WAIT)
                log.info("%s %s; trying again in %.0f s.", self.url, cause, wait)
                time.sleep(wait)
        tries = f"{self._retries + 1} tries" if self._retries else "1 try"
        raise EndpointError(f"{self.url} {cause} ({tries}); {fix}. Replies so far are kept")

    def _in_time(self, request: dict[str, Any]) -> _Response:
        """A socket's time-out starts anew with each byte, so a thread does the waiting."""
        result: Future[_Response] = Future()

        def run() -> None:
            try:
                result.set_result(self._exchange(request))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return result.result(self._timeout)

    def _exchange(self, request: dict[str, Any]) -> _Response:
        deadline, body = time.monotonic() + self._timeout, bytearray()
        with _Session() as session:
            session.trust_env = not self._local  # no proxy for a server on this machine
            session.auth = self._sign  # also without a key, or requests would look in ~/.netrc
            session.headers["Accept-Encoding"] = "identity"
            with session.post(self.url, json=request, timeout=self._timeout, stream=True) as reply:
                for chunk in reply.iter_content(256):
                    body += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    if len(body) > MOST_BYTES:
                        raise EndpointError(
                            f"{self.url} sent more than {MOST_BYTES:,} bytes in one reply; check "
                            "that it is an OpenAI-compatible service"
                        )
        return _Response(reply.status_code, reply.headers.get("Retry-After", ""), bytes(body))

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _refusal(self, response: _Response) -> EndpointError:
        status, said = response.status, self._said(response.body)
        if status in (401, 403):  # services quote a part of the key here
            said = ""
            fix = f"check the key in {KEY_VARIABLE}" if self._key else f"set {KEY_VARIABLE}"
        elif 300 <= status < 400:
            said, fix = ", a redirect, which is not followed", "give the service's final URL"
        elif status in (404, 405):
            fix = f"check the URL, which often ends in /v1, and the model's name {self.model!r}"
        else:
            fix = f"check that it serves {self.model!r} as a chat model"
        return EndpointError(f"{self.url} answered {status}{said}; {fix}")

    def _said(self, body: bytes) -> str:
        """Only a message in JSON is shown: a page could hold the key in any encoding."""
        match _parsed(body):
            case (
                {"error": {"message": str(text)}}
                | {"error": str(text)}
                | {"message": str(text)}
                | {"detail": str(text)}
            ):
                return f" ({self.quote(text)})"
        return ""

    def _without_key(self, text: str) -> str:
        if not self._key:
            return text
        key = r"\\?".join(map(re.escape, self._key))  # JSON may escape a character
        # A short key is a placeholder such as "x", which is part of many a word.
        return re.sub(
            key if len(self._key) >= 8 else rf"(?<!\w){key}(?!\w)", "***", text, flags=re.I
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _seconds(retry_after: str) -> float:
    try:
        return Retry().parse_retry_after(retry_after)
    except (InvalidHeader, ValueError, OverflowError):
        return 0


def _parsed(body: bytes) -> object:
    try:
        return json.loads(body.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None


def _text_of(content: object) -> str:
    """A message's content is a text, a list of parts, or null after a refusal."""
    if isinstance(content, list):
        return "".join(_text_of(part.get("text")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
