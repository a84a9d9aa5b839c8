"""Runs each example. All play one story: order 1 is cancelled; order 2 arrives, and is retried."""

import sys

import pytest

from harness import ROOT, Broker, Postgres, Site, free_port, now_ms
from harness.processes import HOST, clean_environment, run

JARS = ":".join(f"/usr/share/java/{name}.jar" for name in ("amqp-client", "slf4j-api", "slf4j-nop"))
STORY = ["order 2 north -3000", "order 2 north -500"]
EXAMPLES = {
    "pika": ([sys.executable, "pika_example.py"], STORY),
    "aio-pika": ([sys.executable, "aio_pika_example.py"], STORY),
    "java": (["java", "-cp", JARS, "JavaExample.java"], STORY),
    "php-amqplib": (["php", "php_example.php"], STORY),
    "amqplib": (["node", "node/example.mjs"], STORY),
    "stomp": ([sys.executable, "stomp_example.py"], STORY),
    "amqp-tools": (["./amqp_tools_example.sh"], ["order 2", "order 2"]),
}


@pytest.fixture(scope="module")
def servers():
    port = free_port()
    with Postgres() as postgres, Broker(plugin=None, extra_plugins=["rabbitmq_stomp"], config={
            "stomp.listeners.tcp.1": f"{HOST}:{port}"}) as broker:
        yield broker, postgres, clean_environment(
            AMQP_URL=broker.url(), STOMP_HOST=HOST, STOMP_PORT=port, STOMP_USER=broker.user,
            STOMP_PASSWORD=broker.password)


@pytest.mark.parametrize("client", EXAMPLES)
def test_schedule_cancel_receive_and_retry(servers, tmp_path, client):
    broker, postgres, env = servers
    command, expected_lines = EXAMPLES[client]
    with Site(broker, postgres, tmp_path, name="orders") as site:
        route = site.route(intake="orders.delay", target="orders")
        site.client.channel.queue_declare("orders.timeouts", durable=True)
        site.client.channel.queue_bind("orders.timeouts", "orders", "timeout")
        site.start()

        started_ms = now_ms()
        assert run(command, env, cwd=ROOT / "examples").splitlines() == expected_lines

        first, retry = route.expect(2)
        assert first.received_ms >= started_ms + 3000
        assert retry.due_ms >= first.due_ms + 500
        assert [copy.fields["x-delay"].number for copy in (first, retry)] == [-3000, -500]
        assert first.headers["delayd-key"] == "order-2"
        assert "delayd-key" not in retry.headers
        assert retry.headers["delayd-id"] != first.headers["delayd-id"]
        assert retry.headers["shop"] == "north"
        assert retry.properties.delivery_mode == 2
        assert site.client.depth("orders.timeouts") == 0
        route.wait_pending(0)
        assert route.failed() == []
