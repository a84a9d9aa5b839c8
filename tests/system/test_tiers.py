"""Long delays wait in fixed-TTL queues, in bundles, and are placed again when they return."""

from harness import now_ms, wait_until

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def bundles(site, tier):
    return site.client.depth(f"{site.name}.tier.{tier}")


def wait_for_bundle(site, tier):
    wait_until(lambda: bundles(site, tier), f"a bundle in the {tier} tier")


def test_the_longest_tier_that_fits_is_chosen(site):
    route = site.route()
    site.start()
    scan_ms, margin_ms = 300_000, 60_000
    for delay_ms, expected in ((2 * HOUR_MS + scan_ms - 10, (1, 0, 0)),
                               (2 * HOUR_MS + scan_ms + margin_ms, (1, 1, 0)),
                               (DAY_MS + scan_ms - 10, (1, 2, 0)),
                               (DAY_MS + scan_ms + margin_ms, (1, 2, 1)),
                               (180 * DAY_MS, (1, 2, 2))):
        route.publish(delay_ms=delay_ms)
        route.wait_acked()
        assert (len(route.pending()), bundles(site, "2h"), bundles(site, "1d")) == expected


def test_tiers_dead_letter_at_least_once(site):
    site.route()
    site.start(tiers="90s")
    arguments = site.broker.queue_info(f"{site.name}.tier.90s", "arguments")
    for expected in ('"quorum"', ",90000}", '"at-least-once"', '"reject-publish"',
                     f'"{site.name}.own.dead-letters"'):
        assert expected in arguments


def test_a_message_hops_down_the_tiers_into_the_store(site):
    route = site.route()
    site.start(tiers="2s, 5s", scan_interval="3s")
    due_ms = now_ms() + 11900
    route.publish(due_ms=due_ms)

    wait_for_bundle(site, "5s")
    assert route.pending() == []
    wait_for_bundle(site, "2s")
    route.wait_pending(1, "store")
    assert route.expect(1)[0].due_ms == due_ms


def test_delays_around_each_boundary_are_never_early(site):
    route = site.route()
    site.start(tiers="1s, 3s", scan_interval="1s")
    delays_ms = [edge_ms + offset_ms for edge_ms in (1000, 2000, 3000, 4000, 5000)
                 for offset_ms in (-1, 0, 1)]
    sent_ms = {delay_ms: route.publish(str(delay_ms), delay_ms=delay_ms) for delay_ms in delays_ms}

    for delivery in route.expect(len(delays_ms)):
        delay_ms = int(delivery.body)
        assert delivery.received_ms >= sent_ms.pop(delay_ms) + delay_ms
        assert delivery.headers["x-delay"] == -delay_ms


def test_routes_share_the_tiers_and_keep_their_messages(site):
    routes = [site.route("orders"), site.route("mail")]
    site.start(tiers="2s", scan_interval="1s")
    for route in routes:
        route.publish_many({"body": f"{route.name} {number}", "delay_ms": 5500}
                           for number in range(1000))
    wait_for_bundle(site, "2s")

    for route in routes:
        assert {delivery.body.decode() for delivery in route.expect(1000)} == {
            f"{route.name} {number}" for number in range(1000)}


def test_many_messages_travel_in_few_bundles_of_bounded_size(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    route.publish_many({"body": bytes(2000), "delay_ms": 3 * HOUR_MS} for _ in range(3000))
    daemon.start()
    route.wait_acked()

    channel = site.client.channel
    sizes = [len(channel.basic_get(f"{site.name}.tier.2h")[2]) for _ in range(bundles(site, "2h"))]
    assert sum(sizes) >= 3000 * 2000 and max(sizes) <= 2**20 and len(sizes) < 1500


def test_large_messages_and_use_tiers_no_stay_in_the_store(site):
    tiered, listed = site.route("tiered"), site.route("listed", use_tiers=False)
    site.start()
    tiered.publish(bytes(256 * 1024 + 1), delay_ms=2 * DAY_MS)
    listed.publish(delay_ms=2 * DAY_MS)

    tiered.wait_pending(1, "store")
    listed.wait_pending(1, "store")
    assert (bundles(site, "2h"), bundles(site, "1d")) == (0, 0)


def test_with_no_tiers_everything_is_stored(site):
    route = site.route()
    site.start(tiers="")
    route.publish(delay_ms=2 * DAY_MS)
    route.wait_pending(1, "store")


def test_bundles_that_return_while_delayd_is_away_wait_for_it(site):
    route = site.route()
    daemon = site.start(tiers="4s", scan_interval="1s")
    route.publish(delay_ms=6000)
    wait_for_bundle(site, "4s")
    daemon.stop()
    wait_until(lambda: site.client.depth(f"{site.name}.returns") == 1, "the bundle to return")

    daemon.start()
    route.expect(1)


def test_a_tier_dropped_from_the_file_drains(site):
    route = site.route()
    daemon = site.start(tiers="4s", scan_interval="1s")
    route.publish(delay_ms=6000)
    wait_for_bundle(site, "4s")
    daemon.config["delayd"]["tiers"] = "1h"
    daemon.restart()
    route.expect(1)


def test_a_copy_of_a_bundle_from_a_producer_is_an_ordinary_message(site):
    route = site.route()
    site.start()
    route.publish(b"inside", delay_ms=3 * HOUR_MS)
    wait_for_bundle(site, "2h")
    method, properties, body = site.client.channel.basic_get(f"{site.name}.tier.2h", auto_ack=True)
    death = [{"queue": f"{site.name}.tier.2h", "reason": "expired", "count": 1}]
    route.publish(body, routing_key=method.routing_key, type=properties.type,
                  content_type=properties.content_type,
                  headers={**(properties.headers or {}), "x-death": death})

    assert route.expect(1)[0].body == body
    assert bundles(site, "2h") == 0


def test_a_message_for_a_deleted_tier_is_not_lost(site):
    route = site.route()
    site.start(tiers="2s", scan_interval="1s")
    site.client.channel.queue_delete(f"{site.name}.tier.2s")
    route.publish(delay_ms=4000)
    route.expect(1)
