"""The broker as other languages see it: stock ZeroMQ sockets, HTTP, and overload.

Usage: stock_clients_test.py TIERCE SILENT_HOST SANITIZER [TEST...]
"""
import contextlib
import http.client
import json
import pathlib
import random
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest

import zmq

TIERCE, SILENT_HOST, SANITIZER = (sys.argv.pop(1) for _ in range(3))
PUBLISHERS = pathlib.Path(__file__).parents[2] / "examples" / "publishers"
MIB = 1 << 20
MEMORY_CAP = 256 * MIB
PATIENCE_S = 30


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "never true"
        time.sleep(0.002)


def padded(size):
    return b"{" + b" " * (size - 2) + b"}"


class Broker:
    def __init__(self, test, *flags, listen=None, http=True):
        self.directory = test.directory()
        self.port = test.free_ports()
        self.endpoint = listen or f"tcp://127.0.0.1:{self.port}"
        self.events = f"{listen}.events" if listen else f"tcp://127.0.0.1:{self.port + 1}"
        flags = [flag.format(spare=self.port + 2) for flag in map(str, flags)]
        if http:
            flags += ["--http", f"127.0.0.1:{self.port + 3}"]
        self.log = self.directory / "stderr"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [TIERCE, "broker", "--data", self.directory / "data", "--listen", self.endpoint,
                 *flags], stderr=log)
        test.addCleanup(self.stop)
        eventually(lambda: "ready" in self.log.read_text() or self.process.poll() is not None)
        if SANITIZER == "none":
            resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE_S) == 0, self.log.read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port + 3, timeout=PATIENCE_S)

    def ask(self, path, body=None, **headers):
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body,
                               {name.replace("_", "-"): text for name, text in headers.items()})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def status(self):
        return json.loads(self.ask("/status")[1])


class Case(unittest.TestCase):
    def setUp(self):
        self.context = zmq.Context()
        self.sockets = []
        self.addCleanup(self.context.destroy, 0)

    def directory(self):
        return pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))

    def free_ports(self):
        """Claims a block of four as tests/support/broker.c does."""
        while True:
            first = 20000 + 4 * random.randrange(3000)
            claim = self.enterContext(socket.socket(socket.AF_UNIX))
            with contextlib.suppress(OSError):
                claim.bind(f"\0tierce-test-{first}".ljust(108, "\0"))
                for port in range(first, first + 4):
                    socket.create_server(("127.0.0.1", port)).close()
                return first

    def dial(self, kind, endpoint, **options):
        peer = self.context.socket(kind)
        self.sockets.append(peer)
        for name, value in {"rcvtimeo": PATIENCE_S * 1000, "linger": 0, **options}.items():
            setattr(peer, name, value)
        peer.connect(endpoint)
        return peer

    def subscribe(self, broker, **options):
        """Returns a SUB socket that is known to be subscribed, and has nothing to read."""
        subscriber = self.dial(zmq.SUB, broker.events, subscribe=b"", **options)
        publisher = self.dial(zmq.REQ, broker.endpoint)
        eventually(lambda: publish(publisher, b"probe", b"{}") and subscriber.poll(5))
        last = publish(publisher, b"probe", b"{}")[1]
        while subscriber.recv_multipart()[2] != last:
            pass
        return subscriber

    def join(self, broker, name):
        host = self.enterContext(subprocess.Popen([SILENT_HOST, broker.endpoint, name],
                                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.assertEqual(host.stdout.readline(), b"joined\n")
        host.send_signal(signal.SIGSTOP)
        self.addCleanup(host.kill)


def publish(publisher, *frames):
    publisher.send_multipart([b"publish", *frames])
    return publisher.recv_multipart()


class ZeroMQ(Case):
    def test_req_is_answered_and_a_subscriber_sees_the_event_as_sent(self):
        broker = Broker(self)
        subscriber = self.subscribe(broker)
        event = b'{ "id": 9007199254740993 }'
        for options in {}, {"req_correlate": 1}:
            verdict, position = publish(self.dial(zmq.REQ, broker.endpoint, **options), b"t", event)
            self.assertEqual((verdict, list(json.loads(position))), (b"ok", ["epoch", "sequence"]))
            self.assertEqual(subscriber.recv_multipart(), [b"t", event, position])

    def test_subscriber_sees_neither_pings_nor_changes(self):
        broker = Broker(self)
        subscriber = self.subscribe(broker)
        self.join(broker, "web")
        self.assertGreater(broker.status()["changes"], 0)
        broker.ask("/publish/after", "{}")
        self.assertEqual(subscriber.recv_multipart()[0], b"after")

    def test_bad_requests_are_refused_and_logged_nowhere(self):
        broker = Broker(self)
        publisher = self.dial(zmq.REQ, broker.endpoint)
        deep = b'{"a":' * 65 + b"1" + b"}" * 65
        for frames in ([b"t", b"{"], [b"t", b"[]"], [b"", b"{}"], [b"t" * 256, b"{}"], [b"t", deep],
                       [b"t\0", b"{}"], [b"t", padded(MIB + 1)], [b"t"], [b"t", b"{}"] * 20, []):
            self.assertEqual(publish(publisher, *frames)[0], b"error", frames[:1])
        self.assertEqual(publish(publisher, b"t" * 255, padded(MIB))[0], b"ok")
        self.assertEqual(broker.status()["sequence"], 1)

    def test_dealer_pipelines_and_its_answers_keep_their_order(self):
        broker = Broker(self)
        for envelope in [], [b""]:
            dealer = self.dial(zmq.DEALER, broker.endpoint)
            first = broker.status()["sequence"] + 1
            for i in range(3000):
                dealer.send_multipart([*envelope, b"publish", b"t", b"{}" if i % 100 else b"x"])
            answers = [dealer.recv_multipart()[len(envelope):] for _ in range(3000)]
            self.assertEqual([verdict for verdict, _ in answers],
                             [b"ok" if i % 100 else b"error" for i in range(3000)])
            self.assertEqual([json.loads(text)["sequence"] for verdict, text in answers
                              if verdict == b"ok"], list(range(first, first + 2970)))

    def test_plain_pub_port_takes_good_events_only(self):
        broker = Broker(self, "--pub-listen", "tcp://127.0.0.1:{spare}")
        subscriber = self.subscribe(broker)
        publisher = self.dial(zmq.XPUB, f"tcp://127.0.0.1:{broker.port + 2}")
        publisher.recv()
        for frames in [b"t {}"], [b"t", b"{"], [b"good", b"{}"]:
            publisher.send_multipart(frames)
        self.assertEqual(subscriber.recv_multipart()[0], b"good")

    def test_curve_guards_the_events_port_too(self):
        keys = self.directory()
        for name in "broker", "listed":
            subprocess.run([TIERCE, "keygen", keys / name], check=True, capture_output=True)
        broker = Broker(self, "--key-file", keys / "broker", "--allow-file", keys / "listed.pub")
        server, public, secret = ((keys / name).read_bytes().split()[1]
                                  for name in ("broker.pub", "listed.pub", "listed"))
        listed, stranger = (
            self.dial(zmq.SUB, broker.events, subscribe=b"", curve_serverkey=server,
                      curve_publickey=pair[0], curve_secretkey=pair[1])
            for pair in ((public, secret), zmq.curve_keypair()))
        eventually(lambda: broker.status()["refusals"])
        eventually(lambda: broker.ask("/publish/t", "{}") and listed.poll(5))
        self.assertFalse(stranger.poll(0))

    def test_ipc_works_and_takes_over_no_file(self):
        directory = self.directory()
        broker = Broker(self, listen=f"ipc://{directory}/bus")
        self.subscribe(broker)
        (directory / "notes").write_text("mine")
        for name in "bus", "notes":
            second = subprocess.run([TIERCE, "broker", "--data", directory / "data", "--listen",
                                     f"ipc://{directory}/{name}", "--http", "off"],
                                    capture_output=True, timeout=PATIENCE_S)
            self.assertEqual(second.returncode, 3)
        self.assertEqual((directory / "notes").read_text(), "mine")

    def test_brokers_without_an_http_flag_run_side_by_side(self):
        for broker in Broker(self, http=False), Broker(self, http=False):
            self.assertEqual(publish(self.dial(zmq.REQ, broker.endpoint), b"t", b"{}")[0], b"ok")

    def test_full_disk_is_an_error_and_mends(self):
        broker = Broker(self)
        publisher = self.dial(zmq.REQ, broker.endpoint)
        resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, (4096, -1))
        self.assertEqual(publish(publisher, b"t", b"{}")[0], b"error")
        self.assertEqual((broker.ask("/publish/t", "{}")[0], broker.ask("/healthz")[0]), (503, 503))
        resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        self.assertEqual(broker.ask("/healthz")[0], 200)
        self.assertEqual(json.loads(publish(publisher, b"t", b"{}")[1])["sequence"], 1)


class Http(Case):
    def test_body_is_one_event_or_one_on_each_line(self):
        broker = Broker(self)
        subscriber = self.subscribe(broker)
        for body, events in ((b'{\n "a": 1\n}\n', [b'{\n "a": 1\n}']),
                             (b'\xef\xbb\xbf{"a":1}\r\n', [b'{"a":1}']),
                             (b'\xef\xbb\xbf{"a":1}\r\n\r\n{"a":2}', [b'{"a":1}', b'{"a":2}'])):
            code, answer = broker.ask("/publish/a%2Fb:c", body)
            self.assertEqual((code, json.loads(answer)["events"]), (200, len(events)))
            for event in events:
                self.assertEqual(subscriber.recv_multipart()[:2], [b"a/b:c", event])

    def test_bad_request_publishes_nothing(self):
        broker = Broker(self)
        for path, body, code, reason in (
                ("/publish/t", b"{}\n" * 50000 + b"{\n", 400, "line 50001"),
                ("/publish/t", b"", 400, "empty"), ("/publish/t", b"\n\n", 400, "empty"),
                ("/publish/", b"{}", 400, "topic"), ("/publish/t%00x", b"{}", 400, "topic"),
                ("/publish/t?wiat=1", b"{}", 400, "wait=1"), ("/publish/t", None, 405, "POST"),
                ("/publish/t", padded(MIB + 1), 413, "limit"), ("/other", b"{}", 404, "paths"),
                ("/publish/t", b"{}\n" * 6 * MIB, 413, "split")):
            answer = broker.ask(path, body)
            self.assertEqual(answer[0], code, path)
            self.assertIn(reason, json.loads(answer[1])["error"])
        self.assertEqual(broker.status()["sequence"], 0)

    def test_wait_confirms_or_names_the_host_and_ends_with_the_broker(self):
        broker = Broker(self)
        self.assertEqual(json.loads(broker.ask("/publish/t?wait=1", "{}")[1])["unconfirmed"], "")
        self.join(broker, "web")
        code, answer = broker.ask("/publish/t?wait=1&timeout=20ms", "{}")
        self.assertEqual((code, json.loads(answer)["unconfirmed"][:5]), (504, "web ("))
        with contextlib.closing(broker.connect()) as waiting:
            waiting.request("POST", "/publish/t?wait=1", "{}")
            eventually(lambda: "tierce_broker_waits 1" in broker.ask("/metrics")[1])
            broker.stop()
            self.assertEqual(waiting.getresponse().status, 504)

    def test_web_page_cannot_publish_or_read(self):
        broker = Broker(self)
        for headers in ({"Origin": "null"}, {"Sec_Fetch_Site": "cross-site"},
                        {"Host": "rebound.invalid"}, {"Host": "127.0.0.1.invalid:80"},
                        {"Content_Type": "text/plain"}):
            self.assertIn(broker.ask("/publish/t", "{}", **headers)[0], (403, 415), headers)
        self.assertEqual(broker.ask("/status", Host="rebound.invalid")[0], 403)
        self.assertIn('"sequence":1,', broker.ask("/publish/t", "{}", Host="localhost")[1])

    def test_token_guards_all_but_health_and_is_never_logged(self):
        path = self.directory() / "token"
        subprocess.run([TIERCE, "keygen", "--token", path], check=True, capture_output=True)
        token = path.read_text().strip()
        path.write_bytes(f"\ufeff{token}\r\n".encode())
        broker = Broker(self, "--token-file", path)
        for wrong in "", "Bearer ", f"Bearer {token}x", f"Bearer {token[:-1]}_":
            self.assertEqual(broker.ask("/publish/t", "{}", Authorization=wrong)[0], 401)
        self.assertEqual([broker.ask(path)[0] for path in ("/metrics", "/healthz")], [401, 200])
        self.assertEqual(broker.ask("/publish/t", "{}", Authorization=f"Bearer {token}")[0], 200)
        self.assertNotIn(token[:-1], broker.log.read_text())

    def test_bodies_sent_to_healthz_take_no_room_from_publishers(self):
        broker = Broker(self)
        for _ in range(8):
            upload = self.enterContext(contextlib.closing(broker.connect()))
            upload.request("POST", "/healthz", b" " * 15 * MIB, {"Content-Length": 16 * MIB})
        self.assertEqual(broker.ask("/publish/t", (padded(MIB // 2) + b"\n") * 16)[0], 200)
        self.assertEqual(broker.ask("/healthz", "{}")[0], 405)

    @unittest.skipUnless(shutil.which("promtool"), "promtool is not installed")
    def test_metrics_pass_promtool(self):
        broker = Broker(self)
        self.join(broker, 'a"b\\')
        broker.ask("/publish/t", "{}")
        metrics = broker.ask("/metrics")[1]
        self.assertIn("tierce_broker_events_total 1\n", metrics)
        self.assertIn('tierce_broker_host_lag_messages{host="a\\"b\\\\",', metrics)
        subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)

    def test_example_publishers(self):
        broker = Broker(self)
        subscriber = self.subscribe(broker)
        url = f"http://127.0.0.1:{broker.port + 3}"
        for name, program, to in (("publish.sh", "curl", url), ("publish.mjs", "node", url),
                                  ("publish.py", "python3", broker.endpoint)):
            with self.subTest(name):
                if not shutil.which(program):
                    self.skipTest(f"{program} is not installed")
                for event, fails in ("{", True), ('{"id":1}', False):
                    result = subprocess.run([PUBLISHERS / name, to, "a:b", event],
                                            capture_output=True)
                    self.assertEqual(result.returncode != 0, fails, result.stderr)
                self.assertEqual(subscriber.recv_multipart()[:2], [b"a:b", b'{"id":1}'])


class Overload(Case):
    """Each pushes more than MEMORY_CAP, which every broker here runs under."""

    def test_flood_from_a_publisher_that_never_reads(self):
        broker = Broker(self, "--log-size", "16MiB")
        flooder = self.dial(zmq.DEALER, broker.endpoint, sndhwm=0, rcvhwm=1)
        event = zmq.Frame(b'{"slow to check":[' + b"1," * 500000 + b"1]}")
        for _ in range(400):
            flooder.send_multipart([b"publish", b"t", event], copy=False)
        self.assertEqual(publish(self.dial(zmq.REQ, broker.endpoint), b"t", b"{}")[0], b"ok")
        eventually(lambda: broker.status()["sequence"] == 401)

    def test_stalled_subscriber_and_host_cost_the_others_nothing(self):
        broker = Broker(self, "--log-size", "16MiB")
        self.join(broker, "stalled")
        self.subscribe(broker, rcvhwm=1)
        healthy = self.subscribe(broker)
        publisher = self.dial(zmq.REQ, broker.endpoint)
        for _ in range(600):
            position = publish(publisher, b"t", padded(MIB // 2))[1]
            self.assertEqual(healthy.recv_multipart()[2], position)
        self.assertGreater(broker.status()["subscribers_cut"], 0)

    def test_idle_connections_and_unfinished_uploads(self):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if most < 4096:
            self.skipTest("too few file descriptors are allowed")
        resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most))
        broker = Broker(self)

        def connect(offset):
            peer = self.enterContext(socket.create_connection(("127.0.0.1", broker.port + offset)))
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return peer

        for offset in [0] * 300 + [1] * 300 + [3] * 2500:
            connect(offset)
        for _ in range(24):
            connect(3).sendall(b"POST /publish/t HTTP/1.1\r\nHost: localhost\r\n"
                               b"Content-Length: 16000000\r\n\r\n" + b" " * 12 * MIB)
        eventually(lambda: broker.status()["refusals"] >= 15)
        if SANITIZER == "none":
            memory = pathlib.Path(f"/proc/{broker.process.pid}/status").read_text()
            self.assertLess(int(memory.split("VmHWM:")[1].split()[0]) * 1024, MEMORY_CAP // 2)
        self.assertEqual(broker.ask("/publish/t", "{}")[0], 200)
        self.assertEqual(publish(self.dial(zmq.REQ, broker.endpoint), b"t", b"{}")[0], b"ok")


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    for _, reason in result.skipped:
        print(f"Skipped: {reason}.")
    raise SystemExit(not result.wasSuccessful())
