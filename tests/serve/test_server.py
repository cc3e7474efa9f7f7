"""The server as a process: its address, key, limits, clients that misbehave, and its end."""

import contextlib
import http.client
import itertools
import json
import os
import re
import resource
import signal
import socket
import time

import pytest
from programs import TIMEOUT
from serving import MAX_BODY, choices_of, parse, wait_until

SLOW = ["--backend", "ref", "--batch-size", 2]
LONG = {"prompt": [1], "n": 1000, "max_tokens": 250, "ignore_eos": True}
POST = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\n"
SHORT = {"prompt": "a", "seed": 1, "max_tokens": 4}


def test_the_manual_has_every_flag_and_metric(program, server, source):
    manual = (source / "docs/guides/serving.md").read_text()
    flags = re.findall(r"^  (--[a-z-]+)", program("mesh-serve")("--help").text.split("General:")[0], re.M)
    metrics = re.findall(r"# TYPE (\w+)", server.call(path="/metrics").data.decode())
    assert flags and metrics and [name for name in flags + metrics if f"`{name}" not in manual] == []


def test_the_address(serve, server, program):
    assert re.fullmatch(r"http://127\.0\.0\.1:[1-9]\d*\n", server.announcement)
    with serve("--json", "--model-name", 'a "b"/c') as named:
        assert json.loads(named.announcement) == {"url": named.url, "model": 'a "b"/c'}
        assert named.json("/v1/models/a%20%22b%22/c")["id"] == 'a "b"/c'
    program("mesh-serve").refuses("--port", server.url.split(":")[-1], status=3, saying="already in use")
    program("mesh-serve").refuses("--port", 65536, saying="--port")


def test_routes_and_methods(server):
    assert server.json("/health") == {"status": "ok"}
    assert server.call(path="/health", method="HEAD").data == b""
    server.refuses({"input": "a"}, "/v1/responses", status=404, saying="/v1/completions")
    server.refuses(None, "/%22%ff%0a", status=404, saying='/"\ufffd\n')
    assert server.call(status=405).headers["Allow"] == "POST"


def test_one_connection_serves_many_requests(server):
    with contextlib.closing(server.connect()) as connection:
        first = connection.sock
        for stream in [False, True, False]:
            response = server.send({**SHORT, "stream": stream}, connection=connection).getresponse()
            assert choices_of(response.read(), stream) == server.choices(**SHORT)
            assert b"error" in server.send(b"{", connection=connection).getresponse().read()
        assert connection.sock is first


@pytest.mark.parametrize("from_file", [False, True])
def test_the_api_key(serve, tmp_path, from_file):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    flags = ["--api-key-file", tmp_path / "key"] * from_file
    with serve(*flags, env={"MESH_API_KEY": "other" if from_file else "sesame"}) as locked:
        for offered in ["", "Bearer ", "Bearer sesam", "Bearer sesame1", "Bearer other", "sesame"]:
            error = locked.refuses(SHORT, status=401, headers={"Authorization": offered})
            assert error["code"] == "invalid_api_key"
        for path in ["/metrics", "/v1/models", "/tokenizer_info", "/other"]:
            assert locked.call(path=path, status=401).headers["WWW-Authenticate"] == "Bearer"
        locked.call(path="/health")
        locked.call(SHORT, headers={"Authorization": "bearer sesame"})
    assert "sesame" not in locked.errors


def test_an_unusable_key_never_leaves_the_server_open(program, tmp_path):
    program("mesh-serve").refuses("--port", 0, env={"MESH_API_KEY": " "}, saying="MESH_API_KEY is empty")
    program("mesh-serve").refuses("--port", 0, env={"MESH_API_KEY": "a\nb"}, saying="one word")
    program("mesh-serve").refuses("--port", 0, "--api-key-file", tmp_path / "none", saying="none")


def test_the_body_is_bounded(server):
    largest = json.dumps(SHORT).encode().ljust(MAX_BODY)
    server.call(largest)
    server.call(iter([largest[:9], largest[9:]]))
    server.refuses(largest + b" ", status=413, saying=str(MAX_BODY))
    server.refuses(iter([largest, b" "]), status=413, saying=str(MAX_BODY))
    with contextlib.closing(server.begin_upload(1 << 40)) as connection:
        assert connection.getresponse().status == 413


def test_the_queue_is_bounded(serve):
    with serve("--max-requests", 2, *SLOW) as small:
        running, uploading = small.send(LONG), small.begin_upload(100)
        small.wait_for(requests=2)
        assert small.refuses(SHORT, status=429, saying="--max-requests")["code"] == "queue_full"
        small.call(path="/health")
        uploading.send(b"{")
        uploading.close()
        running.close()
        small.wait_until_idle()
        small.call(SHORT)


def test_connections_are_bounded(serve):
    with serve("--max-connections", 2) as small:
        held = [small.send(path="/health") for _ in range(2)]
        assert [connection.getresponse().read()[:1] for connection in held] == [b"{"] * 2
        assert small.refuses(SHORT, status=503, saying="--max-connections")["code"] == "too_many_connections"
        for connection in held:
            connection.close()
        wait_until(lambda: small.call(SHORT, status=None).status == 200)


def test_the_limit_on_open_files(serve):
    with serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 300))) as limited:
        held = [limited.connect() for _ in range(100)]
        limited.wait_for(connections=101)
        for connection in held:
            connection.close()
    assert "only 108 connections" in limited.errors


def test_idle_and_trickling_clients_are_dropped_but_waiting_ones_are_not(serve):
    starts = {
        "request line": b"GET /",
        "header": POST + b"A: ",
        "header of a second request": b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" + POST + b"A: ",
        "body": POST + b"Content-Length: %d\r\n\r\n" % MAX_BODY,
        "chunk's size": POST + b"Transfer-Encoding: chunked\r\n\r\n1;",
        "trailer": POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: ",
    }
    with serve("--timeout", 1, *SLOW) as strict, contextlib.ExitStack() as stack:
        waiting, idle = strict.send(LONG), strict.connect()
        trickling = {part: strict.connect() for part in starts}
        for connection in [waiting, idle, *trickling.values()]:
            stack.callback(connection.close)
        for part, start in starts.items():
            trickling[part].send(start)
        for _ in range(10 * TIMEOUT):
            for part in list(trickling):
                try:
                    trickling[part].send(b"a")
                except ConnectionError:
                    del trickling[part]
            if not trickling:
                break
            time.sleep(0.1)
        assert list(trickling) == [] and idle.sock.recv(1) == b""
        strict.wait_for(connections=2, requests=1, requests_abandoned_total=0)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_work(serve, stream):
    with serve(*SLOW) as slow:
        running = slow.send({**LONG, "stream": stream})
        slow.wait_for(choices_running=2)
        queued = slow.send({**LONG, "stream": stream})
        slow.wait_for(requests=2)
        queued.close()
        running.close()
        slow.wait_until_idle()
        metrics = slow.metrics()
    assert metrics["requests_abandoned_total"] == 2 and metrics["completion_seconds_count"] == 0


@pytest.mark.parametrize("sent", [20, -5, None], ids=["some headers", "some body", "all"])
def test_a_hangup_that_arrives_with_the_request(serve, sent):
    data = json.dumps(LONG).encode()
    request = POST + b"Content-Length: %d\r\n\r\n%s" % (len(data), data)
    with serve("--timeout", 10 * TIMEOUT, *SLOW) as slow:
        slow.process.send_signal(signal.SIGSTOP)
        os.waitpid(slow.process.pid, os.WUNTRACED)
        with contextlib.closing(slow.connect()) as connection:
            connection.send(request[:sent])
        slow.process.send_signal(signal.SIGCONT)
        slow.call(SHORT)
        slow.wait_for(connections=1, requests=0, choices_running=0, completion_seconds_count=1)


def test_a_client_that_closes_its_sending_half_can_check_health(server):
    with contextlib.closing(server.connect()) as connection:
        connection.send(b"GET /health HTTP/1.0\r\n\r\n")
        connection.sock.shutdown(socket.SHUT_WR)
        with connection.sock.makefile("rb") as reply:
            assert reply.read().endswith(b'{"status": "ok"}\n')


def test_a_large_request_takes_turns_with_a_small_one(serve, server):
    with serve(*SLOW) as slow, contextlib.closing(slow.send({**LONG, "max_tokens": 50})):
        slow.wait_for(choices_running=2)
        assert slow.choices(**SHORT) == server.choices(**SHORT)
        assert slow.metrics()["choices_waiting"] > 0


def connect_narrowly(server):
    """Small segments and a small window keep the kernel from buffering a whole reply."""
    connection = server.connect()
    address = connection.sock.getpeername()
    connection.close()
    connection.sock = socket.socket()
    connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.sock.settimeout(TIMEOUT)
    connection.sock.connect(address)
    return connection


@pytest.mark.parametrize("stream", [False, True])
def test_a_slow_reader_stalls_nobody_and_loses_nothing(server, stream):
    body = {"prompt": [1], "n": 4, "max_tokens": 100, "logprobs": 64, "seed": 1, "ignore_eos": True}
    server.wait_until_idle()
    finished = server.metrics()["completion_seconds_count"]
    with contextlib.closing(connect_narrowly(server)) as connection:
        response = server.send({**body, "stream": stream}, connection=connection).getresponse()
        server.wait_for(completion_seconds_count=finished + 1, cache_pages_in_use=0)
        first = server.choice(**{**body, "n": 1})
        assert server.metrics()["requests"] == 1
        choices = choices_of(response.read(), stream)
    assert (
        choices[0] == first and [len(choice["logprobs"]["top_logprobs"]) for choice in choices] == [100] * 4
    )


def test_sigterm_drains(serve, server):
    body = {"prompt": [1], "n": 3, "max_tokens": 30, "seed": 1}
    data = json.dumps(body).encode()
    with serve(*SLOW) as ending:
        idle, uploading = ending.connect(), ending.begin_upload(len(data))
        ending.wait_for(requests=1)
        streaming = ending.send({**body, "stream": True}).getresponse()
        ending.process.terminate()
        while b"stopping" not in (line := ending.process.stderr.readline()):
            assert line
        ending.refuses(None, "/health", status=503, saying="shutting down", connection=idle)
        with pytest.raises(ConnectionRefusedError):
            ending.connect()
        uploading.send(data)
        expected = server.choices(**body)
        assert choices_of(streaming.read(), True) == expected
        assert parse(uploading.getresponse().read())["choices"] == expected
        ending.process.wait(TIMEOUT)


def test_a_second_signal_ends_it_at_once(serve):
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with serve(*SLOW, status=-signal.SIGTERM, preexec_fn=allow_interrupts) as ending:
        response = ending.send({**LONG, "stream": True}).getresponse()
        ending.process.send_signal(signal.SIGINT)
        while b"stopping" not in (line := ending.process.stderr.readline()):
            assert line
        ending.process.terminate()
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            response.read()


def test_a_failed_device_ends_the_server(serve):
    with serve(binary="tests/serve/troubled-mesh-serve", env={"TROUBLE_DEVICE": "1"}, status=3) as failing:
        failing.call(SHORT)
        failing.process.wait(TIMEOUT)
    assert "the device is gone" in failing.errors


def test_an_idle_server_never_runs(serve):
    def activity():
        """Of the threads that are the program's own: ThreadSanitizer adds one that polls."""
        threads = [(task / "status").read_text() for task in (idle.proc() / "task").iterdir()]
        return {
            tuple(re.findall(r"^(?:State|Pid|\w*ctxt_switches):\s+(\w+)", text, re.M)) for text in threads
        }

    def all_sleep():
        before = activity()
        time.sleep(0.3)
        still = [thread for thread in before & activity() if thread[0] == "S"]
        return len(still) == len(before) - ("tsan" in (idle.proc() / "maps").read_text())

    with serve("--threads", 2) as idle, contextlib.closing(idle.send(SHORT)) as kept_alive:
        kept_alive.getresponse().read()
        wait_until(all_sleep)


def test_metrics(serve):
    with serve() as fresh:
        fresh.choices(prompt=[1, 2, 3], n=2, max_tokens=5, ignore_eos=True)
        fresh.refuses({})
        fresh.refuses(None, "/a", status=404)
        fresh.wait_for(completion_seconds_count=1)
        metrics = fresh.metrics()
    assert {
        'responses_total{route="/v1/completions",status="200"}': 1,
        'responses_total{route="/v1/completions",status="400"}': 1,
        'responses_total{route="other",status="404"}': 1,
        'first_token_seconds_bucket{le="300"}': 1,
        "prompt_tokens_total": 3,
        "generated_tokens_total": 10,
        "requests_abandoned_total": 0,
    }.items() <= metrics.items()


def test_each_allocation_may_fail(serve, server):
    body = {"prompt": "a b", "n": 2, "max_tokens": 2, "logprobs": 1, "seed": 1, "stop": "zz"}
    body["user"] = "x" * 5000  # so that another thread reads it
    expected = server.choices(**body)
    for successes in itertools.count(step=1 if os.environ.get("MESH_TEST_SLOW") else 17):
        env = {"TROUBLE_ALLOCATION": str(successes)} | (
            {"TROUBLE_LASTING": "1"} if successes % 5 == 4 else {}
        )
        with serve(binary="tests/serve/troubled-mesh-serve", env=env, status=None) as troubled:
            with contextlib.suppress(ConnectionError):
                if troubled.url:
                    reply = parse(troubled.call(body, status=None).data)
                    assert reply.get("choices") == expected or "memory" in reply["error"]["message"]
                    if "TROUBLE_LASTING" not in env and "error" in reply:
                        assert troubled.choices(**body) == expected
            if not troubled.url:
                troubled.process.wait(TIMEOUT)
        assert troubled.process.returncode == (0 if troubled.url else 3)
        if "no allocation failed" in troubled.errors:
            break
    assert successes > 50
