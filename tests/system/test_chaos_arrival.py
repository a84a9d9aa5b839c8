"""x-delay counts from when the broker took the message, and never from before that."""

import contextlib
import time

import pytest

from bench.load import run_load
from chaos.database import FULL_DISK, full_disk
from chaos.scale import full_only, record_figure
from chaos.trial import STORED_NOT_ACKED, Trial
from harness import field, now_ms
from harness.installation import find_installation

HOUR_MS = 3_600_000
STALE = {"timestamp_in_ms": field("l", 1_700_000_000_000)}
OVERWRITE = "message_interceptors.incoming.set_header_timestamp.overwrite"

needs_stamps = pytest.mark.skipif(find_installation().major < 4,
                                  reason="this RabbitMQ cannot stamp messages")


@contextlib.contextmanager
def intake_behind(daemon, route):
    """The daemon has its hands full, so it reads nothing that is published in the block."""
    with full_disk(route.site):
        run_load(route.site.broker.url(), route.intake, count=STORED_NOT_ACKED + 500, size=32,
                 delay_ms=HOUR_MS)
        daemon.wait_log(FULL_DISK)
        yield


def send(route, **properties):
    """Publishes with an hour's delay. The body is the time just before."""
    route.publish(str(now_ms()), routing_key="timed", delay_ms=HOUR_MS, **properties)


def start_times(route, count):
    """For each of send()'s messages, when it was sent and when its delay is counted from."""
    route.wait_acked()
    rows = route.site.sql("SELECT body, due_at FROM pending WHERE routing_key = 'timed'")
    times = sorted((int(row.body), round(row.due_at.timestamp() * 1000) - HOUR_MS) for row in rows)
    assert len(times) == count
    assert not [(sent_ms, start_ms) for sent_ms, start_ms in times if start_ms < sent_ms], "early"
    return times


def test_a_backlog_is_credited_but_not_to_purged_marks_or_priorities(site):
    route = site.route()
    daemon = site.start()
    with intake_behind(daemon, route):
        time.sleep(1)
        site.client.channel.queue_purge(route.intake_queue)
        for priority in (None, 0, 9, None, 255, 5, None):
            send(route, priority=priority)
            time.sleep(0.2)
        send(route)
        time.sleep(3)
        reading_again_ms = now_ms()
    _, last_start_ms = start_times(route, 8)[-1]
    assert last_start_ms < reading_again_ms


@full_only
def test_the_intake_is_a_minute_behind(site):
    with Trial(site, "Intake a minute behind", routes=["plain"]) as trial:
        flow = trial.flows["plain"]
        # Long enough for the daemon to have caught up before the first is due.
        flow.options.update(delay_ms=70_000, spread_ms=0, count=22_000)
        daemon = trial.daemon(tiers=None).start()
        with full_disk(site):
            trial.start_load()
            daemon.wait(lambda: daemon.count(flow.route, "intake_behind_ms") >= 60_000,
                        "the intake to be a minute behind", timeout=90)
    record_figure("Lateness with the intake a minute behind, latest message",
                  trial.reports["plain"].late_ms.max, "ms", 250)


def test_a_copied_timestamp_is_not_trusted_unless_the_broker_overwrites_it(site):
    route = site.route()
    daemon = site.start(amqp={"trust_timestamp": True})
    daemon.wait_log("trust_timestamp is ignored")
    send(route, headers=STALE, timestamp=1_700_000_000)
    start_times(route, 1)


@needs_stamps
def test_the_brokers_timestamp_credits_time_with_no_daemon(new_broker, postgres, new_site):
    site = new_site(new_broker(config={OVERWRITE: "true"}), postgres)
    route = site.route()
    daemon = site.start(amqp={"trust_timestamp": True})
    daemon.stop()
    send(route)
    send(route, headers=STALE)
    time.sleep(3)
    restarted_ms = now_ms()
    daemon.start()
    assert all(start_ms < restarted_ms for _, start_ms in start_times(route, 2))

    # Dead-lettering keeps the stamp of the first publish, but the delay starts at the intake.
    queue = f"{site.name}.waiting"
    site.client.channel.queue_declare(queue, durable=True, arguments={
        "x-message-ttl": 2000, "x-dead-letter-exchange": route.intake,
        "x-dead-letter-routing-key": "timed"})
    site.client.publish("", str(now_ms() + 2000), queue, delay_ms=HOUR_MS)
    route.wait_pending(3)
    start_times(route, 3)
