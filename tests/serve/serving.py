"""Running mesh-serve on a free port of this machine, and being its client."""

import contextlib
import http.client
import json
import os
import pathlib
import time
import urllib.parse

from programs import TIMEOUT, reject

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
MAX_BODY = 4 << 20
DIALOGPT = "{% for message in messages %}{{ message.content }}{{ eos_token }}{% endfor %}"


def unique(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


def parse(data):
    return json.loads(data.decode(), parse_constant=reject, object_pairs_hook=unique)


def events(data):
    *blocks, rest = data.split(b"\n\n")
    assert rest == b"" and all(block.startswith(b"data: ") and b"\n" not in block for block in blocks)
    return ["[DONE]" if block == b"data: [DONE]" else parse(block[6:]) for block in blocks]


def extend(whole, part):
    for key, value in part.items():
        if isinstance(value, dict):
            extend(whole.setdefault(key, {}), value)
        elif key in ("text", "content") and value is not None or isinstance(value, list):
            whole[key] = whole.get(key, value[:0]) + value
        else:
            whole[key] = value


def choices_of(data, stream):
    """From a reply's body. Those of a stream are joined."""
    if not stream:
        return parse(data)["choices"]
    *chunks, last = events(data)
    assert last == "[DONE]" and len({chunk["id"] for chunk in chunks}) == 1
    joined = {}
    for part in (part for chunk in chunks for part in chunk["choices"]):
        whole = joined.setdefault(part["index"], {})
        assert whole.get("finish_reason") is None
        extend(whole, part)
    return [joined[index] for index in range(len(joined))]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Server:
    """Leaving the `with` stops it. It must then end cleanly, which it does not after a sanitizer's report."""

    def __init__(self, program, *arguments, env=None, status=0, **options):
        inherited = {name: value for name, value in os.environ.items() if name != "MESH_API_KEY"}
        options["env"] = {**inherited, "HF_HUB_OFFLINE": "1", **(env or {})}
        self.process = program.start("--port", 0, "--model-name", "tiny", *arguments, **options)
        self.expected_status = status
        self.announcement = self.process.stdout.readline().decode()
        self.url = (
            json.loads(self.announcement)["url"] if "--json" in arguments else self.announcement.strip()
        )

    def __enter__(self):
        assert self.url or self.expected_status is None, self.process.stderr.read()
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.kill()
        else:
            self.process.terminate()
        try:
            self.errors = self.process.communicate(timeout=TIMEOUT)[1].decode()
        finally:
            self.process.kill()
        print(self.errors)
        assert "Sanitizer" not in self.errors
        assert failure or self.expected_status in (None, self.process.returncode)

    def connect(self):
        address = urllib.parse.urlsplit(self.url)
        connection = http.client.HTTPConnection(address.hostname, address.port, timeout=TIMEOUT)
        connection.connect()
        return connection

    def send(self, body=None, path=COMPLETIONS, method=None, headers=None, connection=None):
        """Returns the connection, with the response unread."""
        connection = connection or self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def begin_upload(self, length):
        """Sends only the headers of a request."""
        connection = self.connect()
        connection.putrequest("POST", COMPLETIONS)
        connection.putheader("Content-Length", length)
        connection.endheaders()
        return connection

    def call(self, *arguments, status=200, **options):
        with contextlib.closing(self.send(*arguments, **options)) as connection:
            response = connection.getresponse()
            response.data = response.read()
        assert status in (None, response.status), response.data
        return response

    def json(self, path, body=None, **options):
        response = self.call(body, path, **options)
        assert response.headers["Content-Type"] == "application/json"
        return parse(response.data)

    def choices(self, path=COMPLETIONS, **body):
        return choices_of(self.call(body, path).data, body.get("stream"))

    def choice(self, path=COMPLETIONS, **body):
        (choice,) = self.choices(path, **body)
        return choice

    def refuses(self, body, path=COMPLETIONS, status=400, saying="", **options):
        error = self.json(path, body, status=status, **options)["error"]
        assert set(error) == {"message", "type", "param", "code"} and saying in error["message"]
        return error

    def metrics(self):
        lines = self.call(path="/metrics").data.decode().splitlines()
        pairs = (line.removeprefix("mesh_").split() for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}

    def wait_for(self, **wanted):
        wait_until(lambda: wanted.items() <= self.metrics().items())

    def wait_until_idle(self):
        self.wait_for(requests=0, choices_running=0, choices_waiting=0, cache_pages_in_use=0)

    def proc(self):
        return pathlib.Path(f"/proc/{self.process.pid}")
