"""Producers and consumers, on pika."""

import contextlib
import threading
from dataclasses import dataclass

import pika
import pika.exceptions

from .processes import now_ms, wait_until
from .wire import Properties

BROKEN = (pika.exceptions.AMQPError, OSError)


def connect(url):
    parameters = pika.URLParameters(url)
    # A test that sleeps sends no heartbeats.
    parameters.heartbeat = 0
    parameters.socket_timeout = parameters.stack_timeout = 60
    return pika.BlockingConnection(parameters)


def _properties(headers=None, delay_ms=None, due_ms=None, delivery_mode=2, **others):
    timing = {"x-delay": delay_ms, "x-delay-until": due_ms}
    timing = {name: value for name, value in timing.items() if value is not None}
    headers = {**(headers or {}), **timing} if timing else headers
    return Properties(headers=headers, delivery_mode=delivery_mode, **others)


class Client:
    """A connection for one thread, opened again when it is found closed."""

    def __init__(self, url):
        self.url = url
        self._connection = None
        self._channel = None

    @property
    def channel(self):
        """A pika channel in confirm mode."""
        if self._connection:
            with contextlib.suppress(*BROKEN, ValueError):
                self._connection.process_data_events()
        if not (self._connection and self._connection.is_open):
            self._connection, self._channel = connect(self.url), None
        if not (self._channel and self._channel.is_open):
            self._channel = self._connection.channel()
            self._channel.confirm_delivery()
        return self._channel

    def publish(self, exchange, body=b"", routing_key="", mandatory=False, **properties):
        """Publishes persistently and waits for the confirm. Returns the time just before.

        Takes pika's properties, and delay_ms or due_ms for the x-delay or x-delay-until header.
        """
        channel, sent_ms = self.channel, now_ms()
        channel.basic_publish(exchange, routing_key, body, _properties(**properties), mandatory)
        return sent_ms

    def publish_many(self, exchange, messages):
        """Publishes dicts of publish()'s arguments in order, much faster than one by one."""
        with self.channel.connection.channel() as channel:
            channel.tx_select()
            for count, message in enumerate(messages, 1):
                properties = dict(message)
                routing_key, body = properties.pop("routing_key", ""), properties.pop("body", b"")
                channel.basic_publish(exchange, routing_key, body, _properties(**properties))
                if count % 500 == 0:
                    channel.tx_commit()
            channel.tx_commit()

    def depth(self, queue):
        """How many messages are ready in a queue."""
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def close(self):
        if self._connection:
            with contextlib.suppress(*BROKEN):
                self._connection.close()


@dataclass
class Delivery:
    received_ms: int
    exchange: str
    routing_key: str
    redelivered: bool
    properties: Properties
    body: bytes

    @property
    def headers(self):
        """As pika reads them."""
        return self.properties.headers or {}

    @property
    def fields(self):
        """The headers as they were on the wire."""
        return self.properties.fields

    @property
    def due_ms(self):
        return self.fields["delayd-due"].number


class Collector:
    """Consumes a queue on a thread of its own, through broker restarts, into `deliveries`.

    With several URLs it moves on to the next when a connection fails.
    """

    def __init__(self, urls, queue):
        self.queue = queue
        self.deliveries = []
        self._urls = [urls] if isinstance(urls, str) else list(urls)
        self._last_tag = None
        self._consuming = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        assert self._consuming.wait(60), f"could not consume from {queue}"

    def _run(self):
        while not self._closing.is_set():
            with contextlib.suppress(*BROKEN), connect(self._urls[0]) as connection:
                self._consume(connection)
            self._urls.append(self._urls.pop(0))
            self._closing.wait(0.2)

    def _consume(self, connection):
        self._last_tag = None
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        channel.basic_consume(self.queue, self._on_message)
        self._consuming.set()
        while channel.consumer_tags and not self._closing.is_set():
            connection.process_data_events(0.2)
            if self._last_tag:
                channel.basic_ack(self._last_tag, multiple=True)
                self._last_tag = None

    def _on_message(self, channel, method, properties, body):
        self.deliveries.append(Delivery(now_ms(), method.exchange, method.routing_key,
                                        method.redelivered, properties, body))
        self._last_tag = method.delivery_tag

    def wait(self, count, timeout=60):
        """Waits until at least `count` have arrived in all, and returns all that have."""
        __tracebackhide__ = True
        wait_until(lambda: len(self.deliveries) >= count, timeout=timeout, interval=0.02,
                   what=lambda: f"{count} messages in {self.queue}; {len(self.deliveries)} came")
        return list(self.deliveries)

    def close(self):
        self._closing.set()
        self._thread.join(5)
