"""Routes with plugin = yes: the hand-off, the scan, receipts and the backstop."""

import random
import signal

import pytest

from harness import STAND_IN, field, holds_for, now_ms, sleep_until, wait_until

MINUTE_MS = 60_000
OUTLASTS_OPENING_NOTE_MS = 3500


@pytest.fixture
def route(site):
    return site.route(plugin=True, use_tiers=False)


def held(route):
    return route.site.broker.plugin_held(route.target)


def wait_held(route, count):
    wait_until(lambda: held(route) == count, lambda: f"{count} in the plugin, not {held(route)}")


def fed_numbers(route, count):
    return [int(row.body) for row in route.wait_pending(count, "plugin")]


def publish_minutes(route, minutes):
    route.publish_many({"body": str(each), "delay_ms": each * MINUTE_MS} for each in minutes)
    route.wait_acked()


def test_a_message_is_fed_on_arrival_and_its_receipt_deletes_the_row(site, route):
    daemon = site.start()
    sent_ms = route.publish(delay_ms=3000)
    route.wait_pending(1, "plugin")
    wait_held(route, 1)

    route.wait_pending(0)
    assert route.expect(1)[0].received_ms >= sent_ms + 3000
    assert daemon.count(route, "backstopped") == 0


def test_a_fed_message_needs_neither_delayd_nor_postgres(site, route):
    daemon = site.start(plugin={"grace": "3s"})
    due_ms = now_ms() + 4000
    route.publish(due_ms=due_ms)
    wait_held(route, 1)
    daemon.stop()
    site.postgres.stop()
    route.expect(1)

    sleep_until(due_ms + 6000)
    site.postgres.start()
    daemon.start()
    route.wait_pending(0)
    route.expect(1)


def test_the_overflow_above_capacity_goes_by_the_sprint(site, route):
    daemon = site.start(plugin={"capacity": 50})
    due_ms = now_ms() + 5000
    route.publish_many({"body": str(number), "due_ms": due_ms} for number in range(400))
    route.wait_acked()
    wait_held(route, 50)
    holds_for(lambda: held(route) <= 50, 1, "the plugin is within its capacity")

    route.wait_pending(0)
    assert sorted(int(each.body) for each in route.expect(400)) == list(range(400))
    assert daemon.count(route, "fed") == 50


def test_routes_share_one_capacity(site, route):
    other = site.route("mail", plugin=True)
    site.start(plugin={"capacity": 15})
    for each in (route, other):
        publish_minutes(each, range(10, 20))
    wait_until(lambda: held(route) + held(other) == 15, "the plugin to fill")
    holds_for(lambda: held(route) + held(other) == 15, 1, "the plugin is at its capacity")


def test_the_scan_at_start_counts_what_is_fed_and_adds_the_soonest(site, route):
    daemon = site.start(plugin={"capacity": 1})
    publish_minutes(route, [50])
    wait_held(route, 1)
    publish_minutes(route, random.Random(1).sample(range(10, 40), 30))
    daemon.config["plugin"]["capacity"] = 6
    daemon.restart()

    assert fed_numbers(route, 6) == [10, 11, 12, 13, 14, 50]
    wait_held(route, 6)
    holds_for(lambda: held(route) == 6, 1, "nothing is fed twice")


def test_the_scan_takes_the_soonest_of_all_routes(site, route):
    other = site.route("mail", plugin=True)
    daemon = site.start(plugin={"capacity": 1})
    publish_minutes(route, [50])
    wait_held(route, 1)
    publish_minutes(route, [30, 31, 32, 12])
    publish_minutes(other, [33, 11, 13, 34])
    daemon.config["plugin"]["capacity"] = 4
    daemon.restart()

    assert (fed_numbers(route, 2), fed_numbers(other, 2)) == ([12, 50], [11, 13])


def fill_then_drain(route):
    """Leaves 10, 11, 12 and 13 minutes waiting in the store, behind a plugin that had no room."""
    route.publish_many({"body": "0", "delay_ms": 4000} for _ in range(2))
    wait_held(route, 2)
    publish_minutes(route, [13, 11, 10, 12])
    route.wait_pending(4)


def test_sigusr1_scans(site, route):
    daemon = site.start(plugin={"capacity": 2})
    fill_then_drain(route)
    holds_for(lambda: held(route) == 0, 1.5, "the overflow waits for a scan")
    daemon.scan()
    assert fed_numbers(route, 2) == [10, 11]
    wait_held(route, 2)


def test_scan_interval_scans(site, route):
    site.start(scan_interval="1s", plugin={"capacity": 2})
    fill_then_drain(route)
    assert fed_numbers(route, 2) == [10, 11]
    wait_held(route, 2)


def test_delays_that_the_plugin_would_fire_at_once_are_not_fed(site, route):
    daemon = site.start(scan_interval="1s")
    for delay_ms in (2**32 + 600_000, 180 * 1440 * MINUTE_MS, 2**32 - 600_000):
        route.publish(str(delay_ms), delay_ms=field("l", delay_ms))
    route.wait_pending(3)
    daemon.scan()

    route.expect(0, quiet=2)
    assert fed_numbers(route, 1) == [2**32 - 600_000]
    wait_held(route, 1)


def test_no_receipt_for_a_delay_near_2_to_the_32_fires_at_once(site, route):
    site.start(scan_interval="1s")
    offsets_ms = (-120_000, -61_000, -60_000, -2000, -1, 0, 1)
    route.publish_many({"delay_ms": field("l", 2**32 + offset_ms)} for offset_ms in offsets_ms)
    route.wait_acked()
    wait_until(lambda: held(route), "the shortest to be fed")
    holds_for(lambda: len(route.pending()) == len(offsets_ms), 3, "each has its row")
    route.expect(0)


def test_a_target_of_another_type_is_never_fed(site):
    route = site.route(declare=False, plugin=True)
    route.declare_target("topic")
    route.bind()
    daemon = site.start(scan_interval="1s")
    sent_ms = route.publish(delay_ms=3000)

    assert route.expect(1)[0].received_ms >= sent_ms + 3000
    assert daemon.count(route, "fed") == 0
    daemon.wait_log("x-delayed-message")


def test_a_topic_target_loses_nothing_where_the_plugin_cannot_route_by_topic(site):
    route = site.route(declare=False, plugin=True, target_type="topic", attempts=1)
    route.declare_target("topic", delayed=True)
    route.bind()
    daemon = site.start()
    route.publish(delay_ms=3000)

    wait_until(lambda: route.deliveries or site.sql("SELECT FROM failed"), "it to be accounted for")
    assert daemon.count(route, "fed") == (site.broker.installation.series < (4, 2))


def test_a_target_replaced_by_another_type_is_no_longer_fed(site, route):
    site.start(scan_interval="1s")
    route.publish(delay_ms=1500)
    wait_held(route, 1)
    route.wait_pending(0)
    site.client.channel.exchange_delete(route.target)
    route.declare_target("topic")
    route.bind()

    route.publish(delay_ms=3000)
    route.expect(2)


def test_a_delayed_target_on_a_route_without_the_plugin_adds_no_second_delay(site):
    route = site.route(declare=False)
    route.declare_target(delayed=True)
    route.bind()
    daemon = site.start()
    route.publish(delay_ms=2000)
    holds_for(lambda: held(route) == 0, 3, "the plugin holds nothing")
    route.expect(1)
    assert daemon.count(route, "retried") == 0


def test_the_backstop_delivers_what_the_plugin_forgot(site, route):
    daemon = site.start(plugin={"grace": "2s"})
    due_ms = now_ms() + 4000
    route.publish_many({"body": str(number), "due_ms": due_ms} for number in range(100))
    wait_held(route, 100)
    # The receipt follows its messages into the plugin, and must be lost with them.
    wait_until(lambda: site.broker.plugin_held(f"{site.name}.own.receipts"), "the receipt")
    ids = {str(row.id) for row in route.wait_pending(100, "plugin")}
    sleep_until(due_ms - 1500)
    site.broker.plugin_forget()

    deliveries = route.expect(100)
    assert {delivery.headers["delayd-id"] for delivery in deliveries} == ids
    assert deliveries[0].received_ms >= due_ms + 2000
    assert daemon.count(route, "backstopped") == 100
    route.wait_pending(0)


def test_a_receipt_vouches_only_for_its_own_batch(site, route):
    site.start(plugin={"grace": "2s"})
    due_ms = now_ms() + 6000
    route.publish(b"forgotten", due_ms=due_ms)
    wait_held(route, 1)
    sleep_until(due_ms - 4000)
    site.broker.plugin_forget()
    route.publish(b"kept", due_ms=due_ms)

    assert {delivery.body for delivery in route.expect(2)} == {b"kept", b"forgotten"}
    route.wait_pending(0)


@pytest.mark.parametrize("stall_ms, delayd_dies", [
    (0, False), (OUTLASTS_OPENING_NOTE_MS, False), (OUTLASTS_OPENING_NOTE_MS, True)])
def test_a_receipt_that_outlives_a_wipe_inside_its_hand_off_is_not_believed(
        site, route, stall_ms, delayd_dies):
    # The receipt is as late as the stall is long, and must still come before the backstop.
    daemon = site.start(plugin={"grace": f"{stall_ms + 1500}ms"})
    due_ms = now_ms() + stall_ms + 3000
    with site.broker.channel_stalled_after("wiped before its receipt"):
        route.publish(b"wiped before its receipt", due_ms=due_ms)
        wait_held(route, 1)
        if delayd_dies:
            daemon.signal(signal.SIGSTOP)
        sleep_until(now_ms() + stall_ms)
        site.broker.plugin_forget()
    if delayd_dies:
        wait_until(lambda: site.broker.plugin_held(f"{site.name}.own.receipts"), "the receipt")
        daemon.kill()
        daemon.start()

    route.wait_pending(0)
    assert route.expect(1)[0].received_ms >= due_ms
    wait_until(lambda: not site.sql("SELECT FROM hand_off"), "the hand-off to be forgotten")


def test_hand_offs_of_two_routes_are_believed_across_a_crash(site, route):
    routes = route, site.route("mail", plugin=True, use_tiers=False)
    daemon = site.start(plugin={"capacity": 1, "grace": "3s"})
    publish_minutes(route, [50])
    wait_held(route, 1)
    due_ms = now_ms() + 6000
    for offset_ms, each in enumerate(routes):
        each.publish_many({"due_ms": due_ms + 100 * step + offset_ms} for step in range(30))
        each.wait_acked()
    daemon.config["plugin"]["capacity"] = 100
    daemon.restart()
    wait_until(lambda: sum(map(held, routes)) == 61, "all to be fed")
    daemon.kill()
    daemon.start()

    route.wait_pending(1)
    routes[1].wait_pending(0)
    for each in routes:
        each.expect(30)
        assert daemon.count(each, "backstopped") == 0
    assert not site.sql("SELECT FROM hand_off")


def test_a_start_forgets_only_the_hand_offs_that_have_no_messages_left(site, route):
    daemon = site.start()
    publish_minutes(route, [50])
    wait_held(route, 1)
    daemon.stop()
    site.sql("INSERT INTO hand_off SELECT -1, receipt_ms FROM fed UNION SELECT -2, 0")
    daemon.start()

    wait_until(lambda: site.sql("SELECT receipt_id FROM hand_off WHERE receipt_id < 0") == [(-1,)],
               "the spent hand-off to be forgotten")


@pytest.mark.parametrize("delayd_is_down", [False, True])
def test_what_the_plugin_drops_while_the_broker_boots_is_delivered(site, delayd_is_down):
    # The plugin fires before a quorum queue has a leader to take its messages.
    route = site.route(declare=False, plugin=True)
    route.declare_target(delayed=True)
    route.bind(queue_type="quorum")
    daemon = site.start(plugin={"grace": "2s"})
    due_ms = now_ms() + 4000
    route.publish_many({"body": str(number), "due_ms": due_ms + 20 * number}
                       for number in range(200))
    wait_held(route, 200)
    if delayd_is_down:
        daemon.stop()
    site.broker.stop()
    sleep_until(due_ms + 2000)
    site.broker.start()
    if delayd_is_down:
        daemon.start()

    route.wait_pending(0)
    wait_until(lambda: len({each.body for each in route.deliveries}) == 200, "all of them")


def test_a_lagging_plugin_is_not_fed_until_it_catches_up(site):
    if site.broker.plugin is not STAND_IN:
        pytest.skip("only the stand-in can be told to lag")
    route = site.route(plugin=True)
    daemon = site.start(scan_interval="1s", plugin={"max_lag": "1s"})

    def is_healthy():
        return daemon.status()["nodes"][0]["healthy"]
    daemon.wait(is_healthy, "the first probe")
    site.broker.set_plugin_lag(MINUTE_MS)
    route.publish(delay_ms=4000)
    wait_held(route, 1)
    daemon.wait(lambda: not is_healthy(), "the lag to be noticed")
    publish_minutes(route, [10])
    holds_for(lambda: len(route.pending("store")) == 1, 1.5, "the new message is not fed")

    site.broker.set_plugin_lag(0)
    route.wait_pending(0, "store")
    route.expect(1)


def test_a_broker_without_the_plugin_does_the_whole_job(new_broker, postgres, new_site):
    site = new_site(new_broker(plugin=None), postgres)
    plain, hopeful = site.route("plain"), site.route("hopeful", declare=False, plugin=True)
    hopeful.declare_target()
    hopeful.bind()
    daemon = site.start(tiers="2s", scan_interval="1s")
    for route in (plain, hopeful):
        route.publish_many({"delay_ms": delay_ms} for delay_ms in range(0, 5000, 50))

    for route in (plain, hopeful):
        route.expect(100)
        assert daemon.count(route, "received") == 100
    assert daemon.ready
