"""One active daemon and its standby, a PostgreSQL that fails over, and what is refused."""

import signal
import time

import pytest

from bench.load import run_load
from chaos.scale import full_only, record_figure, sized
from chaos.trial import SENT_NOT_DELETED, Trial
from harness import holds_for, now_ms, sleep_until, wait_until
from harness.proxy import Proxy
from harness.replica import pgbouncer, promote, synchronous_replica, url_of_any

EX_CONFIG = 78


def stand_by(daemon):
    since = len(daemon.log)
    daemon.start(wait=False).wait_log("standing by", since)
    return daemon


def take_over(trial, standby):
    """The milliseconds until the standby both reads and delivers plain messages."""
    started = time.monotonic()
    trial.wait_flowing(standby, ["plain"])
    took_ms = (time.monotonic() - started) * 1000
    trial.wait_flowing(standby)
    return took_ms


def test_the_active_daemon_dies(site):
    deaths, takeovers = sized(1, 5), []
    with Trial(site, f"Standby: the active daemon killed, {deaths} times", deaths) as trial:
        active, standby = trial.start(), trial.daemon()
        for _ in range(deaths):
            stand_by(standby)
            trial.sleep()
            active.kill()
            takeovers.append(take_over(trial, standby))
            active, standby = standby, active
    record_figure(f"Takeover after a death, slowest of {deaths}", max(takeovers), "ms", 2000)


@full_only
def test_the_active_daemon_freezes_and_thaws(site):
    with Trial(site, "Standby: the active daemon frozen, then thawed", 1) as trial:
        active, standby = trial.start(), stand_by(trial.daemon())
        active.signal(signal.SIGSTOP)
        record_figure("Takeover after a freeze", take_over(trial, standby), "ms", 10_000)
        active.signal(signal.SIGCONT)
        active.wait_log("(?s)stepping back.*standing by")


@full_only
@pytest.mark.parametrize("servers", ["both servers", "the broker"])
def test_the_active_daemon_is_cut_off(stack, site, servers):
    proxies = [stack.enter_context(Proxy(server)) for server in (site.broker, site.postgres)]
    cut = proxies if servers == "both servers" else proxies[:1]
    with Trial(site, f"Standby: the active daemon cut off from {servers}", 1) as trial:
        active = trial.start(amqp={"url": proxies[0].url}, postgres={"url": proxies[1].url})
        standby = stand_by(trial.daemon())
        for proxy in cut:
            proxy.stall()
        record_figure(f"Takeover after a cut-off from {servers}", take_over(trial, standby), "ms",
                      10_000)
        for proxy in cut:
            proxy.resume()
        active.wait_log("(?s)stepping back.*standing by")


def test_a_daemon_that_cannot_delete_sends_no_more_than_the_bound(stack, site):
    count, route = 3 * SENT_NOT_DELETED, site.route()
    proxy = stack.enter_context(Proxy(site.postgres))
    active = site.start(postgres={"url": proxy.url})
    stand_by(site.daemon())
    due_ms = now_ms() + 8000
    run_load(site.broker.url(), route.intake, count=count, due_ms=due_ms, absolute=True)
    route.wait_acked()
    sleep_until(due_ms - 300)
    proxy.stall()

    active.wait_log("stepping back")
    route.wait_pending(0)
    wait_until(lambda: len({each.body for each in route.deliveries}) == count, "every message")
    holds_for(lambda: len(route.deliveries) <= count + SENT_NOT_DELETED, 1, "repeats are bounded")
    assert len({each.headers["delayd-id"] for each in route.deliveries}) == count
    proxy.resume()


def test_postgres_fails_over_to_a_synchronous_replica(stack, broker, new_postgres, new_site):
    primary = new_postgres()
    replica = stack.enter_context(synchronous_replica(primary))
    site = new_site(broker, replica)
    with Trial(site, "PostgreSQL killed, its synchronous replica promoted", 1) as trial:
        daemon = trial.start(postgres={"url": url_of_any(replica, primary)})
        primary.kill()
        daemon.wait_log("(?s)lost PostgreSQL.*hot standby")
        promote(replica)
        trial.wait_flowing(daemon)


@pytest.mark.parametrize("pool_mode", ["transaction", "session"])
def test_a_pooler_is_refused(site, pool_mode):
    site.route()
    with pgbouncer(site.postgres, pool_mode) as url:
        daemon = site.start(wait=False, postgres={"url": url})
        daemon.wait_exit(EX_CONFIG)
    assert "pooler, such as PgBouncer" in daemon.log
    assert not site.sql("SELECT 1 FROM pg_namespace WHERE nspname = %s", site.name)


def test_a_schema_of_another_vhost_is_refused(site):
    route, vhost = site.route(), f"{site.name}-other"
    daemon = site.start()
    route.publish(delay_ms=60_000)
    route.wait_acked()
    daemon.stop()

    stranger = site.start(wait=False, amqp={"url": site.broker.url(vhost=vhost)})
    stranger.wait_exit(EX_CONFIG)
    assert "vhost" in stranger.log and vhost in stranger.log
    assert len(route.pending()) == 1
