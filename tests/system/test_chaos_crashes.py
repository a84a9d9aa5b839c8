"""Processes that die and connections that break, under load."""

import time

import pytest

from chaos.database import FULL_DISK, full_disk
from chaos.scale import full_only, sized
from chaos.trial import Trial
from harness.proxy import Proxy

LOST = {"the broker": "lost the broker", "PostgreSQL": "lost PostgreSQL"}


def test_delayd_is_killed(site):
    kills = sized(3, 12)
    with Trial(site, f"`kill -9` of delayd, {kills} times", kills) as trial:
        daemon = trial.start()
        for _ in range(kills):
            daemon.kill()
            daemon.start(wait=False)
            trial.sleep(0.05, 1.5)
        daemon.wait_ready()


@full_only
def test_delayd_is_killed_25_times_with_the_same_messages_in_hand(site):
    """RabbitMQ 4 drops a message at its 21st redelivery, unless the queue says otherwise."""
    with Trial(site, "25 crashes in a row, with nothing committed between", 25) as trial:
        daemon = trial.start()
        with full_disk(site):
            for _ in range(25):
                daemon.kill()
                since = len(daemon.log)
                daemon.start(wait=False)
                daemon.wait_log(FULL_DISK, since)


@full_only
@pytest.mark.parametrize("queue_type", ["quorum", "classic"])
def test_the_broker_is_killed(site, queue_type):
    with Trial(site, f"`kill -9` of the broker, consumers on {queue_type} queues", 1,
               queue_type=queue_type) as trial:
        daemon = trial.start()
        trial.sleep(1, 3)
        site.broker.kill()
        daemon.wait_log("lost the broker")
        site.broker.start()
        trial.wait_flowing(daemon)


@full_only
@pytest.mark.parametrize("delayd", ["running", "stopped"])
def test_the_broker_is_restarted(site, delayd):
    """The plugin fires what is overdue during the boot, before quorum queues can take it."""
    with Trial(site, f"Broker restarted cleanly, delayd {delayd}", 1) as trial:
        daemon = trial.start()
        if delayd == "stopped":
            daemon.stop()
        site.broker.stop()
        site.broker.start()
        if delayd == "stopped":
            daemon.start()
        trial.wait_flowing(daemon)


def test_postgres_is_killed(site):
    kills = sized(1, 3)
    with Trial(site, f"`kill -9` of PostgreSQL, {kills} times", kills) as trial:
        daemon = trial.start()
        for _ in range(kills):
            trial.sleep()
            since = len(daemon.log)
            site.postgres.kill()
            daemon.wait_log("lost PostgreSQL", since)
            site.postgres.start()
            trial.wait_flowing(daemon)


@pytest.fixture
def proxies(stack, broker, postgres):
    return {"the broker": stack.enter_context(Proxy(broker)),
            "PostgreSQL": stack.enter_context(Proxy(postgres))}


def start_behind(proxies, trial):
    return trial.start(amqp={"url": proxies["the broker"].url},
                       postgres={"url": proxies["PostgreSQL"].url})


def test_connections_are_reset(proxies, site):
    servers = list(LOST) * sized(1, 4)
    with Trial(site, f"Connections reset, {len(servers)} times", len(servers)) as trial:
        daemon = start_behind(proxies, trial)
        for server in servers:
            since = len(daemon.log)
            proxies[server].reset()
            daemon.wait_log(LOST[server], since)
            trial.wait_flowing(daemon)
            trial.sleep(0.1, 1)


@full_only
@pytest.mark.parametrize("server", LOST)
def test_connections_stall(proxies, site, server):
    with Trial(site, f"Connections to {server} stalled until given up", 1) as trial:
        daemon = start_behind(proxies, trial)
        proxies[server].stall()
        daemon.wait_log(f"{LOST[server]}.*fallen silent")
        time.sleep(1)
        proxies[server].resume()
        trial.wait_flowing(daemon)


@full_only
@pytest.mark.parametrize("server", LOST)
def test_connections_are_left_half_open(proxies, site, server):
    with Trial(site, f"Connections to {server} half open", 1) as trial:
        daemon = start_behind(proxies, trial)
        proxies[server].leave_half_open()
        daemon.wait_log(f"{LOST[server]}.*fallen silent")
        trial.wait_flowing(daemon)
