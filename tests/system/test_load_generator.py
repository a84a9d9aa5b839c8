"""Other tests trust the load generator's counts, so each is shown here to notice its fault."""

import pytest

from bench.load import Load, run_load
from harness import wait_until


@pytest.fixture
def queue(site):
    site.client.channel.queue_declare(site.name, durable=True)
    return site.name


def load_options(site, queue, **options):
    return {"url": site.broker.url(), "exchange": "", "routing_key": queue, "queue": queue,
            "count": 100, **options}


@pytest.mark.parametrize("shape", [{}, {"size": 16}, {"size": 300_000}, {"batch": 30, "keys": 1},
                                   {"group": 10}, {"rate": 500}], ids=str)
def test_a_faultless_run_has_no_faults(site, queue, shape):
    report = run_load(**load_options(site, queue, **shape))
    assert (report.published, report.confirmed, report.received) == (100, 100, 100)
    assert not any([report.lost, report.duplicates, report.early, report.corrupt, report.foreign,
                    report.out_of_order])


def test_lost_and_early_messages_are_counted(site, queue):
    report = run_load(**load_options(site, queue, routing_key=[queue, "nowhere"], delay_ms=3000,
                                     patience_ms=2000))
    assert (report.received, report.lost) == (50, 50)
    assert report.early > 0
    assert report.lost_examples[:3] == [1, 3, 5]


def test_repeated_damaged_and_misplaced_messages_are_counted(site, queue):
    channel, detour = site.client.channel, f"{queue}.detour"
    channel.queue_declare(detour, durable=True)
    with Load(**load_options(site, queue, routing_key=detour, count=2, group=2)) as load:
        load.wait_published()
        first, second = (channel.basic_get(detour, auto_ack=True)[2] for _ in range(2))
        for body in (second, second, first[:-1] + b"!", b"someone else's", first):
            site.client.publish("", body, queue)
        report = load.wait()
    assert (report.duplicates, report.corrupt, report.foreign, report.out_of_order,
            report.lost) == (1, 1, 1, 1, 0)


def test_refused_publishes_are_unconfirmed_and_not_lost(site, queue):
    full = f"{queue}.full"
    site.client.channel.queue_declare(
        full, durable=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    report = run_load(**load_options(site, queue, routing_key=[queue, full]))
    assert (report.confirmed, report.unconfirmed, report.lost) == (50, 50, 0)


def test_both_sides_reconnect_and_no_number_is_sent_twice(site, queue):
    channel, copies = site.client.channel, f"{queue}.copies"
    channel.exchange_declare(queue, "fanout")
    channel.queue_declare(copies, durable=True)
    for name in (queue, copies):
        channel.queue_bind(name, queue)
    urls = [site.broker.url(password="wrong"), site.broker.add_user(site.name)]
    with Load(urls, queue, queue=queue, count=100_000, rate=200) as load:
        wait_until(lambda: site.client.depth(copies) > 10)
        site.broker.close_connections(site.name)
        before = site.client.depth(copies)
        wait_until(lambda: site.client.depth(copies) > before + 100)
        load.stop_publishing()
        report = load.wait()
    assert (report.publisher_breaks, report.consumer_breaks) == (1, 1)
    assert (report.lost, report.duplicates) == (0, 0)


def test_only_loopback_is_accepted():
    with pytest.raises(AssertionError, match="numeric loopback address"):
        run_load("amqp://localhost:1", "", timeout_ms=1)
