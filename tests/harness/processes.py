"""Child processes that cannot outlive the tests, ports for them, and waiting."""

import os
import random
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"

# Below the ephemeral ports, so that no outgoing connection takes the port of a stopped server.
PORTS = range(10000, 15000)

_port_claims = []
# The parent-death signal follows the thread that forked, so that must be a lasting one.
_spawner = ThreadPoolExecutor(max_workers=1)


def free_port():
    """A loopback port that is unused, and that no other test process will be given."""
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0delayd-test-port-{port}")
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            claim.close()
            continue
        _port_claims.append(claim)
        return port
    raise RuntimeError(f"no free port in {PORTS}")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def clean_environment(**extra):
    """This process's environment, less what could point a child at someone's real server."""
    foreign = ("DELAYD_", "PG", "RABBITMQ_", "ERL_", "NOTIFY_SOCKET", "WATCHDOG_", "JOURNAL_")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
    return {**kept, **{key: str(value) for key, value in extra.items()}}


def _guarded(command, user, death_signal):
    identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups"] if user else []
    return ["setpriv", *identity, f"--pdeathsig={death_signal}", "--", *map(str, command)]


def spawn(command, log_path, env=None, user=None, cwd=None, death_signal="KILL"):
    """Starts a child that appends its output to log_path and dies when this process does."""
    with open(log_path, "ab") as log:
        return _spawner.submit(
            subprocess.Popen, _guarded(command, user, death_signal), cwd=cwd,
            env=env or clean_environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            start_new_session=True).result()


def run(command, env=None, user=None, cwd=None, stdin="", timeout=120):
    """Runs a command that must succeed, and returns its standard output."""
    done = subprocess.run(
        _guarded(command, user, "KILL"), env=env or clean_environment(), cwd=cwd, input=stdin,
        capture_output=True, text=True, timeout=timeout)
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def is_running(process):
    return process is not None and process.poll() is None


def end(process, how=signal.SIGKILL, timeout=60):
    """Signals a child, frozen or not, and reaps it. One that lingers is killed."""
    if not is_running(process):
        return
    process.send_signal(how)
    process.send_signal(signal.SIGCONT)
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def read_log(path):
    return path.read_text(errors="replace") if path.exists() else ""


class Server:
    """As a context manager it is started, and closed even if the start fails."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception):
        self.close()


def wait_for_server(process, log_path, is_ready):
    def check():
        if not is_running(process):
            raise RuntimeError(f"the server exited:\n{read_log(log_path)[-4000:]}")
        return is_ready()
    wait_until(check, f"the server that logs to {log_path}", timeout=240)


def now_ms():
    return time.time_ns() // 1_000_000


def sleep_until(wall_ms):
    time.sleep(max(0, wall_ms - now_ms()) / 1000)


def wait_until(check, what="the condition", timeout=60, interval=0.1):
    """Returns the first true result of check(). `what` is text, or a function that gives it."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return result


def holds_for(check, seconds, what="the condition", interval=0.1):
    """Fails as soon as check() is false."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        assert check(), f"no longer true: {what}"
        if time.monotonic() > deadline:
            return
        time.sleep(interval)
