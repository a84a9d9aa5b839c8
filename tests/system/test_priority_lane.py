"""The priority lane."""

import random

from feature_support import HOUR_MS, bodies, keyed, member
from harness import now_ms, sleep_until, wait_until

SLOT_MS = 100
CYCLE_MS = 255 * SLOT_MS
# How long before its due time a message leaves the lane.
LEAD_MS = 1000


def in_lane(site):
    return sum(site.client.depth(f"{site.name}.lane.orders.100ms.{turn}") for turn in (0, 1))


def test_only_plain_delays_within_the_cycle_use_the_lane(site):
    route = site.route(priority_lane="100ms")
    site.start()
    route.publish(b"lane", delay_ms=25000)
    route.publish(b"long", delay_ms=HOUR_MS)
    route.publish(b"keyed", delay_ms=25000, headers=keyed("k"))
    route.publish(b"grouped", delay_ms=25000, headers=member("g", 1, 1))
    route.publish(b"now")
    route.wait_acked()

    assert bodies(route.expect(1, quiet=0.3)) == [b"now"]
    assert sorted(bodies(route.pending())) == [b"grouped", b"keyed", b"long"]
    assert in_lane(site) > 1


def test_no_message_waits_for_a_later_one_across_the_wrap_of_the_cycle_and_a_crash(site):
    route = site.route(priority_lane="100ms")
    daemon = site.start()
    wrap_ms = ((now_ms() + 4000) // CYCLE_MS + 1) * CYCLE_MS + LEAD_MS
    sleep_until(wrap_ms - 5000)
    # It sits at the head of a queue first: whatever waited for it would be many seconds late.
    far_ms = wrap_ms + 19000
    route.publish(b"far", due_ms=far_ms)
    dues = random.Random(1).sample(range(wrap_ms - 1500, wrap_ms + 1500), 200)
    route.publish_many({"body": b"%d" % due_ms, "due_ms": due_ms} for due_ms in dues[:100])
    route.wait_acked()
    daemon.kill()
    daemon.start()
    route.publish_many({"body": b"%d" % due_ms, "due_ms": due_ms} for due_ms in dues[100:])

    wait_until(lambda: set(bodies(route.deliveries)) >= {b"%d" % due_ms for due_ms in dues},
               "every message")
    assert all(each.due_ms <= each.received_ms < far_ms - 2 * LEAD_MS for each in route.deliveries)


def test_the_lane_survives_a_restart_of_the_broker_while_delayd_is_dead(site):
    route = site.route(priority_lane="100ms")
    daemon = site.start()
    due_ms = now_ms() + 5000
    route.publish_many({"body": b"%d" % n, "due_ms": due_ms + 20 * n} for n in range(50))
    route.wait_acked()
    daemon.kill()
    assert route.pending() == [] and in_lane(site)
    site.broker.stop()
    sleep_until(due_ms + 1000)
    site.broker.start()
    daemon.start()

    assert sorted(map(int, bodies(route.expect(50)))) == list(range(50))
    route.publish(b"after", delay_ms=LEAD_MS + 500)
    assert route.wait(51)[-1].body == b"after"


def test_a_lane_drains_after_its_setting_is_dropped(site):
    route = site.route(priority_lane="100ms")
    daemon = site.start()
    route.publish(b"lane", delay_ms=LEAD_MS + 2500)
    route.wait_acked()
    assert route.pending() == []
    daemon.config["route orders"]["priority_lane"] = None
    daemon.restart()

    assert bodies(route.expect(1, quiet=0.3)) == [b"lane"]
    wait_until(lambda: in_lane(site) == 0, "the lane to be empty")
