"""Intake exchanges and queues."""

from harness import field, holds_for, now_ms, wait_until


def test_each_route_leads_to_its_own_target(site):
    orders = site.route("orders")
    mail = site.route("mail", intake=f"{site.name}.later")
    site.start()
    orders.publish(b"order", delay_ms=100, headers={"x-delay-target": mail.target})
    mail.publish(b"mail", delay_ms=100)

    assert [(each.exchange, each.body) for each in orders.expect(1)] == [(orders.target, b"order")]
    assert [(each.exchange, each.body) for each in mail.expect(1)] == [(mail.target, b"mail")]


def test_target_type_declares_a_missing_target(site):
    route = site.route(declare=False, target_type="direct")
    site.start()
    wait_until(lambda: route.target in site.broker.ctl("list_exchanges", "name"), "the target")
    route.declare_target("direct")
    route.bind("key")
    route.publish(routing_key="key", delay_ms=100)
    route.expect(1)


def test_a_mandatory_publish_is_confirmed_and_not_returned(site):
    route = site.route()
    site.start()
    route.publish(delay_ms=300, mandatory=True)
    route.expect(1)


def test_a_long_delay_does_not_hold_up_a_short_one(site):
    route = site.route()
    site.start()
    route.publish(b"hour", delay_ms=3_600_000)
    sent_ms = route.publish(b"second", delay_ms=1000)

    [delivery] = route.expect(1)
    assert delivery.body == b"second" and delivery.received_ms >= sent_ms + 1000
    assert [row.body for row in route.wait_pending(1, "store")] == [b"hour"]


def test_the_intake_queue_has_one_reader_and_dead_letters_safely(site):
    route = site.route()
    site.start()
    arguments = site.broker.queue_info(route.intake_queue, "arguments").replace(" ", "")
    for expected in ('"quorum"', '"x-single-active-consumer">>,bool,true', '"at-least-once"',
                     '"reject-publish"', f'"{site.name}.own.dead-letters"'):
        assert expected in arguments


def test_a_backlog_larger_than_any_prefetch_is_read(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    route.publish_many({"body": b"%d" % number, "delay_ms": 3_600_000} for number in range(12000))
    daemon.start()

    route.wait_acked()
    assert sorted(int(row.body) for row in route.pending()) == list(range(12000))


def test_redeliveries_neither_drop_a_message_nor_show_on_it(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    route.publish(b"survivor", delay_ms=100)
    # RabbitMQ 4 drops a message after 20 unless the queue says otherwise.
    for _ in range(25):
        with site.client.channel.connection.channel() as channel:
            method, _, _ = next(channel.consume(route.intake_queue, inactivity_timeout=30))
            assert method, "the broker dropped the message"
    daemon.start()

    assert set(route.expect(1)[0].fields) == {"x-delay", "delayd-id", "delayd-due"}


def test_a_message_that_expires_in_the_intake_comes_back_whole(site):
    route = site.route()
    daemon = site.start()
    daemon.stop()
    due_ms = now_ms() + 3000
    # Enough to stall the queue's dead-lettering, were they unroutable.
    route.publish_many(
        {"body": b"%d" % number, "routing_key": "a.key", "expiration": "500", "due_ms": due_ms,
         "headers": {"tenant": field("u", 7)}} for number in range(40))
    wait_until(lambda: site.client.depth(f"{site.name}.returns") == 40, "them to expire")
    daemon.start()

    for delivery in route.expect(40):
        assert (delivery.routing_key, delivery.due_ms) == ("a.key", due_ms)
        assert delivery.properties.expiration == "500"
        assert set(delivery.fields) == {"tenant", "x-delay", "delayd-id", "delayd-due"}
        assert delivery.fields["tenant"] == field("u", 7)


def test_a_delay_may_be_longer_than_the_consumer_timeout(site, stack):
    for setting, value_ms in (("consumer_timeout", 4000), ("channel_tick_interval", 500)):
        before = site.broker.eval(f"application:get_env(rabbit, {setting}, undefined)")
        stack.callback(site.broker.eval, f"application:set_env(rabbit, {setting}, {before})")
        site.broker.eval(f"application:set_env(rabbit, {setting}, {value_ms})")
    route = site.route()
    daemon = site.start()
    log_start = len(site.broker.log)
    sent_ms = route.publish(delay_ms=7000)

    assert route.expect(1)[0].received_ms >= sent_ms + 7000
    assert daemon.count(route, "received") == 1
    assert "timed out" not in site.broker.log[log_start:]


def test_a_route_dropped_from_the_file_waits_until_it_is_back(site):
    site.route("other")
    route = site.route("orders")
    daemon = site.start()
    route.publish(b"stored", delay_ms=3000)
    route.wait_pending(1)
    daemon.stop()
    section = daemon.config.pop("route orders")
    daemon.start()
    route.publish(b"queued")
    holds_for(lambda: not route.deliveries, 3.5, "a dropped route is silent")

    daemon.config["route orders"] = section
    daemon.restart()
    assert {delivery.body for delivery in route.expect(2)} == {b"stored", b"queued"}
