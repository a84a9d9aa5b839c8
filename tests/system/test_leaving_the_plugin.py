"""scripts/export-plugin, and docs/leaving-the-plugin.md run as it is written."""

import base64
import collections
import configparser
import itertools
import json
import re
import shlex
import subprocess
import threading

import pytest

from harness import REAL, ROOT, field, now_ms, plugin, wait_until
from harness.daemon import build_directory
from harness.wire import Properties

pytestmark = pytest.mark.skipif(
    plugin.DEFAULT is not REAL, reason="reads the real plugin's tables: set DELAYD_PLUGIN_DIR")

HOUR_MS = 3_600_000
HEADERS = {
    **{kind: field(kind, 7) for kind in "bBsuIilfdT"},
    "t": field("t", 1), "D": field("D", (2, 1999)), "V": field("V"), "x": field("x", b"\0\xff"),
    "latin \udce9": field("S", b"caf\xe9"), "A": field("A", [field("u", 1), {"in": "side"}]),
}
PROPERTIES = dict(content_type="a/b", content_encoding="c", priority=3, correlation_id="d",
                  reply_to="e", expiration="900000", message_id="f", timestamp=1_800_000_000,
                  type="g", app_id="h")


def export(broker, *arguments, status=0):
    done = subprocess.run([ROOT / "scripts/export-plugin", *arguments], cwd=broker.directory,
                          env={**broker.env, "LANG": "C"}, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_message_moves_intact_and_only_once(site):
    exchange = f'{site.name}.é"\\'
    site.client.channel.exchange_declare(exchange, "x-delayed-message", durable=True,
                                         arguments={"x-delayed-type": "direct"})
    route = site.route(declare=False)
    route.declare_target("direct")
    route.bind("blind")
    daemon = site.start()
    body = bytes(range(256)) * 2000
    sent_ms = site.client.publish(exchange, body, b"key\xff", delay_ms=40 * 24 * HOUR_MS,
                                  headers={**HEADERS, "BCC": ["blind"]}, **PROPERTIES)
    confirmed_ms = now_ms()

    first = export(site.broker, "--vhost", "/", "--exchange", exchange)
    [record] = records(first)
    assert (record["vhost"], record["exchange"]) == ("/", exchange)
    assert sent_ms - 50 <= record["due"] - 40 * 24 * HOUR_MS <= confirmed_ms + 50
    assert site.broker.plugin_held(exchange) == 1

    site.client.close()
    site.broker.stop()
    site.broker.start()
    assert export(site.broker, "--exchange", exchange).stdout == first.stdout

    for _ in range(2):
        daemon.ctl("import", "-", "--route", route.name,
                   stdin=json.dumps({**record, "due": now_ms() + 500}))
    [delivery] = route.expect(1)
    assert (delivery.body, delivery.routing_key) == (body, b"key\xff")
    assert {name: delivery.fields[name] for name in HEADERS} == HEADERS
    assert {name: getattr(delivery.properties, name) for name in PROPERTIES} == PROPERTIES
    assert "BCC" not in delivery.fields


def test_what_delayd_fed_is_left_out_but_not_a_retry_with_its_headers(site):
    route = site.route(plugin=True)
    site.start()
    route.publish(b"retried")
    [delivered] = route.wait(1)
    route.publish(b"fed", delay_ms=HOUR_MS)
    wait_until(lambda: site.broker.plugin_held(route.target) == 1)
    site.client.publish(route.target, b"retried", headers=delivered.fields, delay_ms=HOUR_MS)
    site.client.publish(route.target, b"sooner", delay_ms=HOUR_MS // 2)

    done = export(site.broker)
    ours = [record for record in records(done) if record["exchange"].startswith(site.name)]
    assert [base64.b64decode(record["body_base64"]) for record in ours] == [b"sooner", b"retried"]
    retried = Properties().decode(base64.b64decode(ours[1]["properties_base64"]))
    assert retried.fields["delayd-id"] == delivered.fields["delayd-id"]
    assert "wrote 0 messages" in export(site.broker, "--vhost", "other").stderr


def test_a_node_without_the_plugin_is_an_error_and_not_an_empty_file(site):
    site.broker.set_plugin_enabled(False)
    assert "plugin is not running" in export(site.broker, status=69).stderr
    assert "--vhost needs a value" in export(site.broker, "--vhost", status=64).stderr


class Traffic(threading.Thread):
    """A producer that never stops. `sent` maps each confirmed body to its exchange and due time."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.client = client
        self.exchange = "orders"
        self.sent = {}
        self.error = None
        self.stopping = threading.Event()

    def run(self):
        delays_ms = itertools.cycle([0, 300, 2000, 5000, 15000])
        try:
            while not self.stopping.wait(0.01):
                body, exchange, delay_ms = b"%d" % len(self.sent), self.exchange, next(delays_ms)
                sent_ms = self.client.publish(exchange, body, "timeout", delay_ms=delay_ms)
                self.sent[body] = exchange, sent_ms + delay_ms
        except Exception as error:
            self.error = error

    def wait_for_more(self, count):
        wanted = len(self.sent) + count
        wait_until(lambda: len(self.sent) >= wanted or self.error)


class Guide:
    """Applies a numbered step's ini blocks and runs its sh blocks, with a stand-in systemctl."""

    def __init__(self, broker, daemon, directory):
        text = (ROOT / "docs/leaving-the-plugin.md").read_text()
        self.steps = [re.findall(r"^```(\w+)\n(.*?)^```", step, re.M | re.S)
                      for step in re.split(r"^### \d+\. ", text, flags=re.M)]
        self.daemon, self.directory, self.env = daemon, directory, broker.env
        (directory / "scripts").symlink_to(ROOT / "scripts")
        delayctl = shlex.join(map(str, [build_directory() / "delayctl", "-c", daemon.config_path]))
        self.prelude = f"""set -euo pipefail
            delayctl() {{ {delayctl} "$@"; }}
            systemctl() {{ [ "$*" = "reload delayd" ] && kill -HUP {daemon.process.pid}; }}\n"""

    def follow(self, number):
        for language, block in self.steps[number]:
            if language == "ini":
                sections = configparser.ConfigParser()
                sections.read_string(block)
                self.daemon.config.update({name: dict(sections[name])
                                           for name in sections.sections()})
                self.daemon.write_config()
            else:
                done = subprocess.run(["bash", "-c", self.prelude + block], cwd=self.directory,
                                      env=self.env, capture_output=True, text=True)
                assert done.returncode == 0, f"{block}{done.stdout}{done.stderr}"
        self.steps[number] = []


def declare_old_topology(site):
    channel = site.client.channel
    channel.exchange_declare("orders", "x-delayed-message", durable=True,
                             arguments={"x-delayed-type": "direct"})
    for exchange in ("upstream", "audit"):
        channel.exchange_declare(exchange, "fanout", durable=True)
    channel.exchange_bind("orders", "upstream")
    channel.exchange_bind("audit", "orders", "timeout")
    for queue, exchange in (("timeouts", "orders"), ("audited", "audit")):
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, exchange, "timeout")
    return [site.collect("timeouts"), site.collect("audited")]


def test_the_guide_loses_nothing_under_traffic(new_broker, postgres, new_site, tmp_path, stack):
    site = new_site(new_broker(), postgres, name="delayd")
    collectors = declare_old_topology(site)
    site.route("other")
    daemon = site.start(plugin={"grace": "2s"})
    guide = Guide(site.broker, daemon, tmp_path)
    traffic = Traffic(site.connect())
    traffic.start()
    stack.callback(traffic.stopping.set)

    guide.follow(1)
    guide.follow(2)
    wait_until(lambda: '<<"orders.delay">>' in site.broker.eval(
        'rabbit_binding:list_for_source(rabbit_misc:r(<<"/">>, exchange, <<"orders.delay">>))'))
    site.client.publish_many("orders", [{"delay_ms": 40 * 24 * HOUR_MS}] * 100)
    traffic.wait_for_more(100)
    traffic.exchange = "orders.delay"
    guide.follow(3)
    traffic.wait_for_more(100)
    assert site.sql("SELECT * FROM pending WHERE place = 'plugin'")

    guide.follow(4)
    guide.follow(5)
    export_ms = now_ms()
    guide.follow(6)
    guide.follow(7)
    disabled_ms = now_ms()
    guide.follow(8)
    assert not any(guide.steps), "the guide has commands that were not run"
    traffic.wait_for_more(20)
    traffic.stopping.set()
    traffic.join()
    assert not traffic.error

    for collector in collectors:
        def missing():
            return traffic.sent.keys() - {delivery.body for delivery in collector.deliveries}
        wait_until(lambda: not missing(), lambda: f"{len(missing())} more messages")
    wait_until(lambda: len(site.sql("SELECT * FROM pending")) == 100, "only the 40-day messages")
    assert site.sql("SELECT * FROM failed") == []
    assert "x-delayed" not in site.broker.ctl("list_exchanges", "type", "arguments")
    for collector in collectors:
        assert all(delivery.received_ms >= traffic.sent[delivery.body][1] - 5
                   for delivery in collector.deliveries), "early, beyond the broker's clock error"
        copies = collections.Counter(delivery.body for delivery in collector.deliveries)
        for body in (body for body, count in copies.items() if count > 1):
            exchange, due_ms = traffic.sent[body]
            earliest_ms = export_ms - (2000 if exchange == "orders" else 15000)
            assert copies[body] == 2 and earliest_ms <= due_ms <= disabled_ms
        print(f"{len(copies)} messages, {sum(copies.values()) - len(copies)} extra copies")
