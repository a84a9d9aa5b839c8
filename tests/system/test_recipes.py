"""Runs the configuration, SQL and Python of docs/recipes.md as the page has them."""

import configparser
import contextlib
import datetime
import functools
import json
import re

import psycopg2.errors
import pytest

from feature_support import bodies, crash
from harness import ROOT, Collector, now_ms, wait_until

INTRODUCTION, *SECTIONS = (ROOT / "docs/recipes.md").read_text().split("\n## ")


def blocks(text, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))


class Recipe:
    """One section, running under the default name in a vhost of its own.

    Its functions are attributes.
    """

    def __init__(self, site, stack, heading):
        [text] = [section for section in SECTIONS if section.startswith(heading)]
        self.site, self.stack = site, stack
        self.url = site.broker.url(vhost="recipe")
        self.daemon = site.daemon(name="delayd", amqp={"url": self.url})
        routes = configparser.ConfigParser()
        routes.read_string(blocks(text, "ini"))
        self.daemon.config.update({name: dict(routes[name]) for name in routes.sections()})
        self.daemon.start()
        self.daemon.wait(lambda: not any(route["waiting"] for route in
                                         self.daemon.status()["routes"].values()), "the targets")
        self.channel = site.connect(self.url).channel
        self.db = stack.enter_context(contextlib.closing(site.postgres.connect(schema="recipe")))
        site.sql("CREATE SCHEMA recipe; SET search_path = recipe;" + blocks(text, "sql"))
        exec(blocks(INTRODUCTION + text, "python"), vars(self))

    def bind(self, exchange):
        self.channel.queue_declare(exchange, durable=True)
        self.channel.queue_bind(exchange, exchange, "#")
        return exchange

    def collect(self, exchange):
        return self.stack.enter_context(
            contextlib.closing(Collector(self.url, self.bind(exchange))))

    def consume(self, queue, handler, **arguments):
        self.channel.basic_consume(queue, functools.partial(handler, **arguments))

    def run_until(self, check, what):
        __tracebackhide__ = True
        wait_until(lambda: self.channel.connection.process_data_events(0.05) or check(), what,
                   interval=0)

    def rows(self, query):
        return self.site.postgres.sql(query, schema="delayd")


@pytest.fixture
def recipe(broker, postgres, new_site, stack):
    broker.add_vhost("recipe")
    stack.callback(broker.eval, 'rabbit_vhost:delete(<<"recipe">>, <<"tests">>)')
    stack.callback(postgres.sql, "DROP SCHEMA IF EXISTS recipe, delayd CASCADE")
    return functools.partial(Recipe, new_site(broker, postgres), stack)


def test_every_recipe_is_run_here():
    source = (ROOT / "tests/system/test_recipes.py").read_text()
    assert [section.partition("\n")[0] for section in SECTIONS] == re.findall(
        r' = recipe\("(.*)"\)$', source, re.M)


def test_order_time_out(recipe):
    page = recipe("Time out an order unless it is paid")
    timeouts = page.collect("orders")
    page.order_paid(page.channel, "paid first")
    for order in "paid first", "paid", "unpaid", "unpaid":
        page.order_placed(page.channel, order, 2500)
    wait_until(lambda: page.rows("TABLE pending"), "the time-outs")
    page.daemon.kill()
    page.order_paid(page.channel, "paid")
    page.daemon.start()
    page.order_placed(page.channel, "last", 2500)

    assert bodies(timeouts.wait(2)) == [b"unpaid", b"last"]


def test_outbox(recipe):
    page = recipe("Commit a message with its order")
    events = page.collect("orders")
    with pytest.raises(psycopg2.errors.CheckViolation):
        page.place_order(page.db, "refused", 0)
    page.place_order(page.db, "placed", 100)

    assert [(each.routing_key, each.body) for each in events.wait(1)] == [
        ("order.placed", b"placed")]
    assert page.rows("TABLE recipe.orders") == [("placed", 100)]


def test_hand_over(recipe):
    page = recipe("Hand over a job, and make sure that it was done")
    queue, shipped = page.bind("shipping"), []
    page.request_shipment(page.channel, "forgotten", 100)
    [row] = wait_until(lambda: page.rows("TABLE failed"), "the failure")
    assert row.reason.startswith("unconfirmed")
    assert page.channel.queue_purge(queue).method.message_count == 3

    page.consume(queue, page.on_shipment_request, ship=shipped.append)
    page.request_shipment(page.channel, "shipped")
    page.run_until(lambda: shipped and not page.rows("TABLE pending"), "the confirmation")
    assert shipped == [b"shipped"] and len(page.rows("TABLE failed")) == 1


def test_idempotent_consumer(recipe):
    page = recipe("Act once on a message that may come twice")
    page.consume(page.bind("credits"), page.on_credit, db=page.db)
    for name, cents in ("a", 5), ("a", 5), ("b", 7):
        credit = {"id": name, "account": "x", "cents": cents}
        page.publish(page.channel, "credits.delay", "", json.dumps(credit), {})

    page.run_until(lambda: ("x", 7) in page.rows("TABLE recipe.credits"), "the last credit")
    assert page.rows("TABLE recipe.credits") == [("x", 5), ("x", 7)]


def test_ordered_steps(recipe):
    page = recipe("Deliver steps in order")
    page.declare_steps_queue(page.channel)
    steps = []

    def on_step(channel, method, properties, body):
        steps.append(int(body))
        channel.basic_ack(method.delivery_tag)
    page.consume_steps(page.channel, on_step)
    for number in 3, 1, 3, 4:
        page.send_step(page.channel, "job", number, 4, str(number))
    crash(page.daemon)
    page.send_step(page.channel, "job", 2, 4, "2")

    page.run_until(lambda: len(steps) >= 4, "the steps")
    assert steps == [1, 2, 3, 4]


def test_flash_sale(recipe):
    page = recipe("Keep a flash sale from delaying everything else")
    notices = page.collect("notices")
    customers = [f"customer {number}" for number in range(2001)]
    starts_at = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=1)
    page.announce_sale(page.channel, customers, starts_at)
    assert notices.wait(1)[0].received_ms >= int(starts_at.timestamp() * 1000)
    page.publish(page.channel, "notices.delay", "", "other", {})

    received = [body.decode() for body in bodies(notices.wait(2002))]
    assert received[-1] != "other"
    received.remove("other")
    assert received == customers


def test_backoff(recipe):
    page = recipe("Retry with backoff")
    page.declare_mail_queue(page.channel)
    tries = {b"flaky": [], b"hopeless": []}

    def send(body):
        tries[body].append(now_ms())
        if body == b"hopeless" or len(tries[body]) == 1:
            raise ConnectionRefusedError
    page.consume("mail", page.on_mail, send=send)
    for body in tries:
        page.publish(page.channel, "", "mail", body, {})

    page.run_until(lambda: page.rows("SELECT id FROM pending WHERE due_at > now() + '4 minutes'"),
                   "the third wait")
    first, second, third = tries[b"hopeless"]
    assert second >= first + 1000 and third >= second + 2000 and len(tries[b"flaky"]) == 2
