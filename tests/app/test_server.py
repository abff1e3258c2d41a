import asyncio
import io
import socket
import traceback

import pytest
from starlette.responses import PlainTextResponse

from physiostat.app.server import Guarded, ValueFreeLog

OWN = "127.0.0.1:8000"


def answer(headers, listening_on="127.0.0.1", kind="http"):
    """The first message that the guarded app sends. No socket is involved."""
    sent = []

    async def inner(scope, receive, send):
        if kind == "websocket":
            await send({"type": "websocket.accept"})
        else:
            await PlainTextResponse("reached")(scope, receive, send)

    async def send(message):
        sent.append(message)

    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    asyncio.run(Guarded(inner, listening_on, 1)({"type": kind, "headers": pairs}, None, send))
    return sent[0]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": OWN}, 200),
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": OWN, "sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ({}, 403),
        ({"host": "["}, 403),
        ({"host": "other.example:8000", "origin": "http://other.example:8000"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "192.0.2.1:8000"}, 403),
        ({"host": OWN, "origin": "http://other.example"}, 403),
        ({"host": OWN, "origin": "http://127.0.0.1:8001"}, 403),
        ({"host": OWN, "origin": "null"}, 403),
        ({"host": OWN, "sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"}, 403),
        ({"host": OWN, "content-length": "1000000"}, 200),
        ({"host": OWN, "content-length": "1000001"}, 413),
        ({"host": OWN, "transfer-encoding": "chunked"}, 411),
    ],
)
def test_only_its_own_pages_are_answered(headers, status):
    assert answer(headers)["status"] == status
    assert (answer(headers, kind="websocket")["type"] == "websocket.accept") == (status == 200)


def test_a_shared_server_answers_to_addresses_and_its_own_name_alone():
    hosts = ["192.0.2.1:8000", f"{socket.gethostname()}:8000", "other.example:8000"]
    assert [answer({"host": host}, "0.0.0.0")["status"] for host in hosts] == [200, 200, 403]


def test_pages_may_load_from_nowhere_else_and_are_not_cached():
    headers = dict(answer({"host": OWN})["headers"])
    assert headers[b"content-security-policy"].startswith(b"default-src 'self';")
    assert headers[b"cache-control"] == b"no-store"


def test_the_log_says_where_and_what_kind_but_quotes_no_value():
    log = io.StringIO()
    with pytest.raises(ValueError) as raised:
        float("Patient 4711\nglucose 17.3")
    traceback.print_exception(raised.value, file=ValueFreeLog(log))
    print("Unhandled error: Patient 4711", file=ValueFreeLog(log))
    place, kind = log.getvalue().splitlines()
    assert place.endswith("in test_the_log_says_where_and_what_kind_but_quotes_no_value")
    assert kind == "ValueError"


def test_a_port_in_use_is_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("app", "--no-browser", "--port", taken.getsockname()[1])
    assert done.code == 2
    assert "Try another --port" in done.err
