"""What the two servers share: whom they answer, who is asking, and how they start."""

import ipaddress
import logging
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request
from waitress.server import create_server

from widerperson.curation.database import Database
from widerperson.errors import InputError

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Address:
    """Where a server listens. `names` are further hosts that it answers to, such as a proxy's."""

    host: str = "127.0.0.1"
    port: int = 0
    names: Sequence[str] = ()

    @property
    def is_private(self) -> bool:
        """Whether only this machine can reach it. If not, a person is known by their token."""
        return _is_loopback(self.host) and not self.names

    def answers_to(self, name: str) -> bool:
        """Another site can point a name of its own at us, but it cannot so use a bare address."""
        if self.is_private:
            return _is_loopback(name)
        own = (self.host, "localhost", socket.gethostname(), *self.names)
        return _ip(name) is not None or name.lower() in map(str.lower, own)


def guarded_app(name: str, address: Address, max_body_bytes: int) -> Flask:
    """It refuses other hosts, and all that another origin asks for but following a link."""
    app = Flask(name)
    app.config["MAX_CONTENT_LENGTH"] = max_body_bytes

    @app.before_request
    def guard() -> None:
        headers = request.headers
        if not address.answers_to(_host_in(f"//{headers.get('Host', '')}")[0]):
            abort(403, "This server does not answer to that host. Start it with --allow-host.")
        if address.is_private and ("X-Forwarded-For" in headers or "Forwarded" in headers):
            abort(
                403, "Behind a proxy, start this server with --allow-host, which asks for tokens."
            )
        is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if "Origin" in headers:
            is_foreign |= _host_in(headers["Origin"])[1] != headers["Host"].lower()
        if is_foreign and not is_link:
            abort(403, "Requests from other sites are refused.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return app


def person_for(secret: str | None, database: Database, address: Address) -> str:
    """`secret` is a token, or on a private server simply the person's name."""
    if address.is_private and secret:
        return database.person_named(secret)
    if not (person := secret and database.holder_of(secret)):
        abort(401, "Give your name." if address.is_private else "Give a token that is still valid.")
    return person


def serve(make_app: Callable[..., Flask], address: Address, command: str, database: Path) -> None:
    """Run `make_app(address=address)` until interrupted.

    The port is taken before the database is opened, so that a failed start changes nothing.
    """
    is_v6 = ":" in address.host
    try:
        family = socket.AF_INET6 if is_v6 else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        place = f"{address.host}, port {address.port} ({error})"
        raise InputError(f"Cannot listen on {place}. Give another --host or --port.") from None
    with listener:
        app = make_app(address=address)
        log.info("Everything is saved in %s.", database.absolute())
        if not address.is_private:
            advice = f"widerperson {command} token NAME --database {database}"
            log.info("Each person needs a token: %s", advice)
        host = f"[{address.host}]" if is_v6 else address.host
        log.info("The page is at http://%s:%d/ (Ctrl+C stops it).", host, listener.getsockname()[1])
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of every short wait
        create_server(
            app,
            sockets=[listener],
            threads=8,
            max_request_body_size=app.config["MAX_CONTENT_LENGTH"] + 1,
            clear_untrusted_proxy_headers=False,  # the guard looks for them
        ).run()


def _host_in(url: str) -> tuple[str, str]:
    """Without its port, and with it."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    return parts.hostname or "", parts.netloc.lower()


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(name)
    return None


def _is_loopback(name: str) -> bool:
    return name.lower() == "localhost" or bool((ip := _ip(name)) and ip.is_loopback)
