"""A publisher needs nothing but its language's ZeroMQ. Usage: pyzmq_test.py TIERCE"""
import json
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import zmq
except ImportError:
    print("Skipped: python3-zmq is not installed.")
    sys.exit(77)


def get(config, key, *command):
    return subprocess.run([sys.argv[1], "get", "--config", config, "quality", key, *command],
                          stdout=subprocess.PIPE).stdout


def a_req_socket_evicts_a_key(directory, endpoint):
    config = Path(directory, "host.json")
    config.write_text(json.dumps({
        "l2": {"path": f"{directory}/l2", "max_size": "1MiB"},
        "bus": {"broker": endpoint, "max_staleness": "1m", "timeout": "20s"},
        "caches": {"quality": {}},
        "rules": [{"topic": "quality:updated", "cache": "quality", "key": "{app_name}"}],
    }))
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.rcvtimeo = 0, 20000
        socket.connect(endpoint)

        def publish(event):
            socket.send_multipart([b"publish", b"quality:updated", event])
            return socket.recv_multipart()

        assert publish(b'{"app_name": "none"}')[0] == b"ok"
        for key in "search", "billing":
            assert get(config, key, "--", "echo", "71") == b"71\n"

        assert publish(b'{"app_name": "search"')[0] == b"error"
        assert get(config, "search") == b"71\n"

        verdict, position = publish(b'{"app_name": "search"}')
        assert verdict == b"ok" and {"epoch", "sequence"} <= json.loads(position).keys()
        assert get(config, "search", "--", "echo", "94") == b"94\n"
        assert get(config, "billing") == b"71\n"


with tempfile.TemporaryDirectory(prefix="tierce-test-") as directory:
    endpoint = f"ipc://{directory}/bus"
    with subprocess.Popen([sys.argv[1], "broker", "--data", f"{directory}/broker",
                           "--listen", endpoint, "--http", "off"]) as broker:
        try:
            a_req_socket_evicts_a_key(directory, endpoint)
        finally:
            broker.terminate()
