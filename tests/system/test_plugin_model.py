"""What delayd assumes of an x-delayed-message exchange. Holds the stand-in to the real plugin."""

import pika.exceptions
import pytest

from harness import field, holds_for, wait_until


@pytest.fixture
def route(site):
    return site.route(plugin=True)


def test_releases_in_due_order(site, route):
    site.client.publish(route.target, b"second", delay_ms=5000)
    sent_ms = site.client.publish(route.target, b"first", delay_ms=2000)
    assert site.broker.plugin_held(route.target) == 2

    first, second = route.wait(2)
    assert (first.body, second.body) == (b"first", b"second")
    assert first.received_ms >= sent_ms + 2000
    assert first.fields["x-delay"].number == (-2000 if site.broker.major >= 4 else 2000)


def test_delays_outside_its_range_route_at_once(site, route):
    for delay_ms in (2**32 - 1, 0, -5, 2**32):
        site.client.publish(route.target, str(delay_ms), delay_ms=field("l", delay_ms))
    assert [int(delivery.body) for delivery in route.wait(3)] == [0, -5, 2**32]
    assert site.broker.plugin_held(route.target) == 1


def test_a_mandatory_publish_is_returned_and_still_delivered(site, route):
    with pytest.raises(pika.exceptions.UnroutableError):
        site.client.publish(route.target, b"held", delay_ms=300, mandatory=True)
    assert route.wait(1)[0].body == b"held"


def test_it_can_be_made_to_forget(site, route):
    site.client.publish(route.target, delay_ms=2000)
    wait_until(lambda: site.broker.plugin_held(route.target) == 1)
    site.broker.plugin_forget()
    assert site.broker.plugin_held(route.target) == 0
    holds_for(lambda: not route.deliveries, 3, "nothing is delivered")


def test_an_alternate_exchange_gets_a_copy_at_once(site):
    spare, route = site.route("spare"), site.route(declare=False)
    route.declare_target(delayed=True, arguments={"alternate-exchange": spare.target})
    site.client.publish(route.target, b"copy", delay_ms=3_600_000)
    assert spare.wait(1)[0].body == b"copy"


def test_what_is_unroutable_when_due_is_dropped(site):
    route = site.route(declare=False)
    route.declare_target(delayed=True)
    site.client.publish(route.target, delay_ms=1500)
    wait_until(lambda: site.broker.plugin_held(route.target) == 1)
    wait_until(lambda: site.broker.plugin_held(route.target) == 0)
    route.bind()
    holds_for(lambda: not route.deliveries, 1, "nothing is delivered")
