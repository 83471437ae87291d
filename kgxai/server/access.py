"""Who may ask: the address to listen on, and the Host, Origin and token of each request."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kgxai.errors import UsageError

_TOKEN = re.compile(r"[!-~]{16,512}")
_AUTHORITY = re.compile(r"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?", re.ASCII)


class Refusal(NamedTuple):
    status: int
    cause: str


class Access:
    """Without a token, only this machine's programs and the server's own page are answered.

    A page from elsewhere can make a browser send requests to loopback. Its Origin gives it away or,
    if it has pointed its own name at loopback, its Host. A bare address cannot be pointed anywhere.
    """

    def __init__(self, host: str, token: str | None = None, names: Sequence[str] = ()) -> None:
        self.loopback, self.has_token = _is_loopback(host.lower()), token is not None
        if token is not None and not _TOKEN.fullmatch(token):
            raise UsageError(
                "the token must be 16 to 512 ASCII characters with no space; "
                "`openssl rand -hex 24` makes one"
            )
        if token is None and (names or not self.loopback):
            why = "--allow-host" if self.loopback else f"--host {host!r}"
            raise UsageError(
                f"with {why}, other machines could read your users' data and change their "
                "feedback, so it needs a token; set KGXAI_TOKEN, for example to "
                "`openssl rand -hex 24`"
            )
        self._token, self._names = token, set[str]()
        if not self.loopback:
            self._names = {host.lower(), socket.gethostname().lower()}
        for name in names:
            if (bare := _host_of(name)) is None:
                raise UsageError(f"--allow-host takes a name like recs.example.com, not {name!r}")
            self._names.add(bare)

    def refusal(self, headers: Mapping[str, str], private: bool) -> Refusal | None:
        """Say why a request is not answered. Only a `private` one needs the token."""
        authority, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._serves(_host_of(authority)):
            return Refusal(
                403,
                f"this server does not answer to the Host {authority!r}; use the address that it "
                "printed, or start it with --allow-host and a token",
            )
        # Behind a proxy that ends TLS, the page's scheme is not ours.
        if origin is not None and origin.lower() not in (
            f"http://{authority}",
            f"https://{authority}",
        ):
            return Refusal(
                403, f"the Origin {origin!r} is another site than this server's own page"
            )
        if private and self._token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            same = hmac.compare_digest(given.strip().encode(), self._token.encode())
            if scheme.lower() != "bearer" or not same:
                return Refusal(
                    401, "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
                )
        return None

    def _serves(self, host: str | None) -> bool:
        if host is None:
            return False
        return (
            _is_loopback(host) or host in self._names or bool(not self.loopback and _address(host))
        )


def _host_of(authority: str) -> str | None:
    """Take the port and the brackets away.

    >>> [_host_of(text) for text in ("LocalHost:80", "[::1]:8000", "me@localhost", "")]
    ['localhost', '::1', None, None]
    """
    match = _AUTHORITY.fullmatch(authority.lower())
    return None if match is None else match["v6"] or match["name"]


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"
