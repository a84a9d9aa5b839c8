"""What systemd, Prometheus and a log collector see."""

import contextlib
import json
import re
import secrets
import signal
import socket
import subprocess
import time
from datetime import datetime

import pytest

from harness import ROOT, Daemon, free_port, now_ms
from harness.processes import HOST


@pytest.fixture
def alone(stack, tmp_path):
    """Makes daemons whose servers are away."""
    def make(env=None, wrapper=(), **settings):
        daemon = Daemon(tmp_path, {
            "delayd": settings,
            "amqp": {"url": f"amqp://app:hush@{HOST}:{free_port()}"},
            "postgres": {"url": f"postgresql://app:hush@{HOST}:{free_port()}/delayd"},
            "route orders": {"target": "orders"}}, env, wrapper)
        stack.callback(daemon.close)
        daemon.start(wait=False).wait(lambda: daemon.healthy, "/healthz")
        return daemon
    return make


class Manager:
    """The receiving end of sd_notify()."""

    def __init__(self):
        self.address = f"@delayd-test-{secrets.token_hex(8)}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.address.replace("@", "\0"))
        self.unread = []

    def expect(self, pattern, timeout=30):
        """Reads up to the next line that matches."""
        deadline = time.monotonic() + timeout
        while True:
            while self.unread:
                if re.fullmatch(pattern, self.unread.pop(0)):
                    return
            self.socket.settimeout(max(0.01, deadline - time.monotonic()))
            self.unread = self.socket.recv(65536).decode().splitlines()


@pytest.fixture
def manager():
    manager = Manager()
    with manager.socket:
        yield manager


def samples(daemon):
    lines = daemon.get("/metrics")[1].splitlines()
    return {name: float(value) for name, value in
            (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}


def test_systemd_hears_each_step_though_the_servers_are_away(alone, manager):
    daemon = alone(env={"NOTIFY_SOCKET": manager.address})
    manager.expect("READY=1")
    assert daemon.get("/readyz") == (503, "not connected to PostgreSQL\n")

    daemon.reload()
    manager.expect("RELOADING=1")
    manager.expect("READY=1")

    daemon.config["delayd"]["scan_interval"] = "300"
    daemon.reload()
    manager.expect("RELOADING=1")
    manager.expect("STATUS=.*has no unit.*")

    daemon.signal(signal.SIGINT)
    manager.expect("STOPPING=1")
    daemon.wait_exit(0)
    assert "hush" not in daemon.log


def test_the_watchdog_is_fed_again_and_again(alone, manager):
    alone(env={"NOTIFY_SOCKET": manager.address, "WATCHDOG_USEC": 1_000_000})
    for _ in range(3):
        manager.expect("WATCHDOG=1")


def test_the_status_line_gives_the_role(site, manager):
    site.start(env={"NOTIFY_SOCKET": manager.address})
    manager.expect("STATUS=.*active.*")


def test_json_logs_are_one_object_a_line(alone):
    started_ms = now_ms()
    daemon = alone(log_format="json", log_level="debug")
    daemon.wait_log("PostgreSQL")
    daemon.stop()
    records = [json.loads(line) for line in daemon.log.splitlines()]
    assert all(list(record) == ["time", "level", "message"] for record in records)
    assert {"info"} < {record["level"] for record in records}
    first = datetime.strptime(records[0]["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert started_ms - 1 <= first.timestamp() * 1000 <= now_ms()


def test_lines_for_the_journal_carry_priorities(alone):
    journal = ["sh", "-c", 'export JOURNAL_STREAM=$(stat -L -c %d:%i /dev/stderr); exec "$@"', "-"]
    daemon = alone(wrapper=journal)
    daemon.wait_log(r"(?m)^<[34]>.*PostgreSQL")
    daemon.stop()
    assert all(re.match(r"<[3-7]>\D", line) for line in daemon.log.splitlines())


def exchange(daemon, request):
    """Everything that comes back until the daemon hangs up."""
    reply = b""
    with socket.create_connection((HOST, daemon.port), timeout=30) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
            while chunk := connection.recv(65536):
                reply += chunk
    return reply


def test_http_is_read_only_and_limits_a_request(alone):
    daemon = alone()
    assert daemon.get("/elsewhere")[0] == 404
    assert daemon.get("/healthz?from=probe") == (200, "ok\n")
    assert re.fullmatch(rb"(?s)HTTP/1.1 200 .*\r\n\r\n",
                        exchange(daemon, b"HEAD /metrics HTTP/1.1\r\n\r\n"))
    for refused in (b"POST /status HTTP/1.1\r\nContent-Length: 0\r\n\r\n",
                    b"GET /status HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n",
                    b"GET /status HTTP/1.1\r\nX: " + b"x" * 9000,
                    b"\x16\x03\x01 nonsense\r\n\r\n"):
        assert re.match(rb"HTTP/1.. (4..|501)", exchange(daemon, refused)), refused[:40]
    assert daemon.healthy


def test_idle_http_clients_make_way_and_are_cut_off(alone, stack):
    daemon = alone()
    idle = []
    for _ in range(100):
        idle.append(stack.enter_context(socket.create_connection((HOST, daemon.port), timeout=30)))
        idle[-1].sendall(b"GET /hea")
    assert daemon.healthy
    with contextlib.suppress(ConnectionResetError):
        assert idle[0].recv(1) == b""
    # A trickle of bytes does not buy more time.
    with pytest.raises(ConnectionError):
        for _ in range(120):
            idle[-1].sendall(b"x")
            time.sleep(0.25)


def test_metrics_and_status_count_what_happened(site):
    route = site.route("orders")
    plugged = site.route("plugged", plugin=True)
    daemon = site.start()
    route.publish(delay_ms=200)
    route.publish(delay_ms=200)
    route.publish(delay_ms=3_600_000)
    route.publish(delay_ms=3 * 3_600_000)
    route.publish(headers={"x-delay": "soon"})
    plugged.publish(delay_ms=3_600_000)
    expected = {
        'delayd_role{role="active"}': 1,
        'delayd_ready': 1,
        'delayd_received_total{route="orders"}': 5,
        'delayd_delivered_total{route="orders"}': 2,
        'delayd_failed_total{route="orders"}': 1,
        'delayd_lateness_seconds_count{route="orders"}': 2,
        'delayd_messages{route="orders",place="store"}': 1,
        'delayd_messages{route="orders",place="tiers"}': 1,
        'delayd_messages{route="orders",place="failed"}': 1,
        'delayd_oldest_overdue_seconds{route="orders"}': 0,
        'delayd_fed_total{route="plugged"}': 1,
        'delayd_messages{route="plugged",place="plugin"}': 1,
        f'delayd_plugin_load{{node="{HOST}:{site.broker.port}"}}': 1,
    }
    daemon.wait(lambda: expected.items() <= samples(daemon).items(),
                lambda: f"{expected.items() - samples(daemon).items()}", timeout=30)

    status = daemon.status()
    assert (status["role"], status["pid"]) == ("active", daemon.process.pid)
    assert status["routes"]["orders"]["waiting"] is None
    assert [node["load"] for node in status["nodes"]] == [1]

    page = daemon.get("/metrics")[1]
    check = subprocess.run(["promtool", "check", "metrics"], input=page, text=True,
                           capture_output=True)
    assert check.returncode == 0, check.stdout + check.stderr

    exported = set(re.findall(r"(?m)^# TYPE (\w+)", page))
    for name in ("etc/prometheus/alerts.yml", "etc/grafana/dashboard.json", "docs/metrics.md"):
        used = set(re.findall(r"\bdelayd_\w+?(?=(?:_bucket)?\b)", (ROOT / name).read_text()))
        assert used <= exported, name
    assert used == exported


def test_a_missing_target_shows_as_the_reason_and_as_lateness(site):
    route = site.route(declare=False)
    daemon = site.start()
    route.publish()
    daemon.wait(lambda: samples(daemon).get(
        'delayd_waiting{route="orders",reason="target missing"}'), "the reason")
    daemon.wait(lambda: daemon.status()["routes"]["orders"]["oldest_overdue_ms"] > 0, "lateness")


def test_the_alert_rules_pass_their_tests():
    done = subprocess.run(["promtool", "test", "rules", ROOT / "etc/prometheus/alerts_test.yml"],
                          text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_dashboard_queries_are_valid(tmp_path):
    panels = json.loads((ROOT / "etc/grafana/dashboard.json").read_text())["panels"]
    rules = [{"record": f"panel{panel['id']}{target['refId']}",
              "expr": target["expr"].replace("$__rate_interval", "1m")}
             for panel in panels for target in panel["targets"]]
    path = tmp_path / "rules.yml"
    path.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    done = subprocess.run(["promtool", "check", "rules", path], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
