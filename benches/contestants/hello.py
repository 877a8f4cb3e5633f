"""A WSGI application that answers each request with one word."""

from collections.abc import Callable

StartResponse = Callable[[str, list[tuple[str, str]]], object]


def application(_environment: dict[str, object], start_response: StartResponse) -> list[bytes]:
    start_response("200 OK", [("Content-Length", "6")])
    return [b"hello\n"]
