"""Who may use the page and its requests."""

from __future__ import annotations

import hmac
import ipaddress
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, jsonify, request

from sdk.monitor.config import PageConfig

_OPEN_TO_ALL = ("page", "static", "sign_in")  # they hold nothing of the site's
_COOKIE_SECONDS = 400 * 86400


def body() -> dict[str, Any]:
    """A POST's JSON, which may be left out."""
    content = request.get_json() if request.data else {}
    return content if isinstance(content, dict) else abort(400, "the body must be a JSON object")


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def guard(app: Flask, config: PageConfig) -> None:
    token, cookie = config.token.get_secret_value() if config.token else "", f"session-{config.port}"
    # Every server on this host gets the browser's cookies, so the cookie is not the token itself.
    session = hmac.new(token.encode(), b"session", "sha256").hexdigest()

    @app.before_request
    def check() -> None:
        origin = request.headers.get("Origin")
        if request.method == "POST" and (not request.is_json or (origin and urlsplit(origin).netloc != request.host)):
            abort(403, "refused: the request comes from another web origin")
        if not token:
            # Without this, any web site could point a name of its own at 127.0.0.1 and count as the same origin.
            if not _is_loopback(urlsplit(f"//{request.host}").hostname):
                abort(403, "open the page as localhost")
        elif request.endpoint not in _OPEN_TO_ALL:
            bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if not (_same(bearer, token) or _same(request.cookies.get(cookie, ""), session)):
                abort(401, "sign in on the page, or send the config's token as Authorization: Bearer")

    @app.post("/api/sign-in")
    def sign_in() -> Response:
        if not _same(str(body().get("token", "")).strip(), token.strip()):
            abort(401, "wrong token")
        response = jsonify({})
        response.set_cookie(cookie, session, _COOKIE_SECONDS, httponly=True, samesite="Lax")
        return response

    @app.post("/api/sign-out")
    def sign_out() -> Response:
        response = jsonify({})
        response.delete_cookie(cookie)
        return response
