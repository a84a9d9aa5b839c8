"""Schedule, cancel, receive and retry with pika. Needs AMQP_URL."""

import os

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()
channel.confirm_delivery()


def send(body: bytes, headers: dict[str, object]) -> None:
    channel.basic_publish("orders.delay", "timeout", body,
                          pika.BasicProperties(delivery_mode=2, headers=headers))


send(b"order 1", {"x-delay": 3000, "x-delay-key": "order-1"})
send(b"", {"x-delay-key": "order-1", "x-delay-action": "cancel"})
send(b"order 2", {"x-delay": 3000, "x-delay-key": "order-2", "shop": "north"})

for method, properties, body in channel.consume("orders.timeouts"):
    headers = properties.headers
    print(body.decode(), headers["shop"], headers["x-delay"])
    is_retry = "retried" in headers
    if not is_retry:
        send(body, {**headers, "x-delay": 500, "retried": True})
    channel.basic_ack(method.delivery_tag)
    if is_retry:
        break
connection.close()
