#!/usr/bin/python3
"""Usage: publish.py tcp://127.0.0.1:7480 TOPIC JSON"""
import sys

import zmq

endpoint, topic, event = sys.argv[1:]
with zmq.Context() as context, context.socket(zmq.REQ) as broker:
    broker.linger = 0
    broker.connect(endpoint)
    broker.send_multipart([b"publish", topic.encode(), event.encode()])
    if not broker.poll(5000):
        sys.exit("the broker did not answer")
    verdict, detail = broker.recv_multipart()
if verdict != b"ok":
    sys.exit(detail.decode())
print(detail.decode())
