"""Schedule, cancel, receive and retry over STOMP, with stomp.py.

Needs STOMP_HOST, STOMP_PORT, STOMP_USER and STOMP_PASSWORD.
"""

import os
import queue
import types

import stomp

# These describe one delivery, and must not be copied into a new message.
DELIVERY_HEADERS = {"ack", "destination", "message-id", "redelivered", "subscription"}

frames: "queue.Queue[stomp.utils.Frame]" = queue.Queue()
connection = stomp.Connection12([(os.environ["STOMP_HOST"], int(os.environ["STOMP_PORT"]))],
                                vhost="/")
connection.set_listener("frames", types.SimpleNamespace(on_message=frames.put))
connection.connect(os.environ["STOMP_USER"], os.environ["STOMP_PASSWORD"], wait=True)


def send(body: str, headers: dict[str, str]) -> None:
    connection.send("/exchange/orders.delay/timeout", body,
                    headers={**headers, "persistent": "true"})


send("order 1", {"x-delay": "3000", "x-delay-key": "order-1"})
send("", {"x-delay-key": "order-1", "x-delay-action": "cancel"})
send("order 2", {"x-delay": "3000", "x-delay-key": "order-2", "shop": "north"})

connection.subscribe("/amq/queue/orders.timeouts", id="1", ack="client-individual")
is_retry = False
while not is_retry:
    frame = frames.get()
    copied = {name: value for name, value in frame.headers.items() if name not in DELIVERY_HEADERS}
    print(frame.body, copied["shop"], copied["x-delay"])
    is_retry = "retried" in copied
    if not is_retry:
        send(frame.body, {**copied, "x-delay": "500", "retried": "true"})
    connection.ack(frame.headers["ack"])
connection.disconnect()
