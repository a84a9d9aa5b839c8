"""A three-node RabbitMQ cluster, and two names behind a consistent-hash exchange."""

import contextlib

import pytest

from chaos.scale import FULL, full_only, sized
from chaos.trial import TIER, Trial
from harness import STAND_IN, holds_for, start_cluster, wait_until

HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster():
    with contextlib.ExitStack() as stack:
        yield start_cluster(stack)


@pytest.fixture
def cluster_site(cluster, postgres, new_site):
    for node in cluster:
        node.restore()
    return new_site(cluster, postgres)


def wait_healthy(daemon, expected):
    daemon.wait(lambda: [node["healthy"] for node in daemon.status()["nodes"]] == expected,
                lambda: f"the nodes' health to be {expected}: {daemon.status()['nodes']}")


class Plugins:
    """What each node's plugin holds for one route, as the nodes themselves tell it."""

    def __init__(self, site, capacity):
        self.nodes, self.route = site.brokers, site.route(plugin=True, use_tiers=False)
        self.daemon = site.start(plugin={"capacity": capacity, "max_lag": "3s"})
        wait_healthy(self.daemon, [True] * 3)

    def held(self):
        return [node.plugin_held(self.route.target) for node in self.nodes]

    def add_singly(self, count):
        for _ in range(count):
            fed = self.daemon.count(self.route, "fed")
            self.route.publish(delay_ms=HOUR_MS)
            self.daemon.wait_count(self.route, "fed", fed + 1)

    def expect(self, held):
        wait_until(lambda: self.held() == held, lambda: f"{held}; they hold {self.held()}")
        holds_for(lambda: self.held() == held, 0.5, f"they hold {held}")


@full_only
def test_the_least_loaded_node_is_fed_up_to_its_capacity(cluster_site):
    plugins = Plugins(cluster_site, capacity=50)
    plugins.add_singly(9)
    plugins.expect([3, 3, 3])
    plugins.route.publish_many({"delay_ms": HOUR_MS} for _ in range(500))
    plugins.expect([50, 50, 50])
    plugins.daemon.restart()
    wait_healthy(plugins.daemon, [True] * 3)
    plugins.expect([50, 50, 50])
    assert len(plugins.route.pending("store")) == 509 - 150


@full_only
def test_a_lagging_node_is_not_fed_until_it_catches_up(cluster_site):
    slow = cluster_site.brokers[0]
    if slow.plugin is not STAND_IN:
        pytest.skip("only the stand-in can be told to lag")
    plugins = Plugins(cluster_site, capacity=50)
    slow.set_plugin_lag(HOUR_MS)
    plugins.daemon.wait_log(f"the plugin at .*{slow.port} lags")
    plugins.add_singly(10)
    plugins.expect([0, 5, 5])
    slow.set_plugin_lag(0)
    wait_healthy(plugins.daemon, [True] * 3)
    plugins.add_singly(5)
    plugins.expect([5, 5, 5])


# The daemon starts on the first node, which therefore leads its queues too.
@pytest.mark.parametrize("number", sized([1], [1, 2, 3]))
def test_a_node_is_killed(cluster_site, number):
    site, lost = cluster_site, cluster_site.brokers[number - 1]
    survivors = [node for node in site.brokers if node is not lost]
    # The load and the checks use this one.
    site.broker = survivors[0]
    with Trial(site, f"Cluster: `kill -9` of node {number} of 3", 1) as trial:
        for flow in trial.flows.values():
            # Three replicas of every queue share this machine's cores.
            flow.options["rate"] //= 4 if FULL else 2
        daemon, fed = trial.start(), trial.flows["fed"].route
        wait_until(lambda: lost.plugin_held(fed.target), "the node to hold something")
        lost.kill()
        daemon.wait_log(f"no receipt came from the plugin at .*{lost.port}")
        trial.wait_flowing(daemon)
        for node in survivors:
            wait_until(lambda: node.plugin_held(fed.target), "the survivors to be fed")
        tier = f"{site.name}.tier.{TIER}"
        if lost.installation.series < (3, 13):
            daemon.wait_log("long delays go to PostgreSQL, not the tiers")
            assert not site.broker.held(tier)
        else:
            wait_until(lambda: site.broker.held(tier), "the tier to be used")


def test_two_names_share_a_stream_by_key(new_broker, postgres, new_site):
    broker = new_broker(extra_plugins=["rabbitmq_consistent_hash_exchange"])
    first, second = new_site(broker, postgres), new_site(broker, postgres)
    front, channel = f"{first.name}.front", first.client.channel
    with Trial(first, "Scale-out: one of two names killed", 1, routes=["keyed"]) as trial:
        flow = trial.flows["keyed"]
        routes = [flow.route, second.route("keyed", declare=False, target=flow.route.target)]
        trial.sites.append(second)
        daemons = [first.start(), second.start()]
        channel.exchange_declare(front, "x-consistent-hash", durable=True,
                                 arguments={"hash-header": "x-delay-key"})
        for route in routes:
            channel.exchange_bind(route.intake, front, routing_key="1")

        keys = [{"x-delay-key": f"order-{number}"} for number in range(100)]
        first.client.publish_many(front, ({"headers": key, "delay_ms": HOUR_MS} for key in keys))
        wait_until(lambda: sum(len(route.pending()) for route in routes) == 100, "the keys")
        assert all(route.pending() for route in routes)
        first.client.publish_many(
            front, ({"headers": {**key, "x-delay-action": "cancel"}} for key in keys))
        for route in routes:
            route.wait_pending(0)

        flow.exchange = front
        trial.start_load()
        trial.wait_flowing(daemons[0])
        trial.sleep(1, 2)
        daemons[0].kill()
        trial.hold(daemons[1])
        trial.wait_flowing(daemons[1])
        daemons[0].start()
