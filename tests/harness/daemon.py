"""The real delayd and delayctl, as child processes."""

import http.client
import json
import os
import re
import subprocess
from signal import SIGCONT, SIGHUP, SIGKILL, SIGTERM, SIGUSR1

from .processes import (
    HOST, ROOT, clean_environment, end, free_port, is_running, read_log, spawn, wait_until)

SANITIZER_LINE = re.compile(r"^.*(?:(?:Address|Leak|Behavior)Sanitizer|runtime error:).*$", re.M)


def build_directory():
    return ROOT / os.environ.get("DELAYD_BUILD", "build/sanitize")


def _ini_value(value):
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else value


class Daemon:
    """One delayd. `config` maps section names to settings; a value of None is left out.

    Change `config` and then start() or reload(). `env` adds to the environment, and `wrapper`
    is a command that execs the daemon, such as prlimit.
    """

    def __init__(self, directory, config, env=None, wrapper=()):
        self.port = free_port()
        self.config = config
        config["delayd"].setdefault("listen", f"{HOST}:{self.port}")
        self.config_path = directory / f"delayd-{self.port}.ini"
        self.log_path = directory / f"delayd-{self.port}.log"
        self.env = clean_environment(UBSAN_OPTIONS="print_stacktrace=1", **(env or {}))
        self.wrapper = wrapper
        self.process = None
        self._exit_was_checked = True
        self.write_config()

    def write_config(self):
        lines = []
        for section, settings in self.config.items():
            lines.append(f"[{section}]")
            lines += [f"{key} = {_ini_value(value)}" for key, value in settings.items()
                      if value is not None]
        self.config_path.write_text("\n".join(lines) + "\n")

    # Life cycle

    @property
    def running(self):
        return is_running(self.process)

    def start(self, wait=True):
        assert self._exit_was_checked, "stop(), kill() or wait_exit() comes first"
        self.write_config()
        self.process = spawn([*self.wrapper, build_directory() / "delayd", "-c", self.config_path],
                             self.log_path, self.env)
        self._exit_was_checked = False
        if wait:
            self.wait_ready()
        return self

    def signal(self, number):
        assert self.running, f"delayd exited with {self.process.returncode}"
        self.process.send_signal(number)

    def scan(self):
        self.signal(SIGUSR1)

    def reload(self):
        self.write_config()
        self.signal(SIGHUP)

    def stop(self, number=SIGTERM):
        # In the other order, SIGCONT can meet LeakSanitizer stopping the threads, which then hangs.
        self.signal(SIGCONT)
        self.signal(number)
        self.wait_exit(0)

    def kill(self):
        self.signal(SIGKILL)
        self.wait_exit(-SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def wait_exit(self, expected, timeout=60):
        self._exit_was_checked = True
        status = self.process.wait(timeout)
        _assert_no_sanitizer_report(self.log)
        assert status == expected, f"delayd exited with {status}:\n{self.log[-4000:]}"

    def close(self):
        """Stops the daemon, and fails if it has died, lingers or upset a sanitizer."""
        try:
            if not self._exit_was_checked:
                assert self.running, (
                    f"delayd exited by itself with {self.process.returncode}:\n{self.log[-8000:]}")
                self.stop()
        finally:
            end(self.process)

    # Looking at it

    @property
    def log(self):
        """All that it has written, over all of its starts."""
        return read_log(self.log_path)

    def wait(self, check, what, timeout=60):
        """wait_until() that gives up at once if the daemon dies."""
        __tracebackhide__ = True

        def guarded():
            was_running = self.running
            result = check()
            assert result or was_running, f"delayd exited:\n{self.log[-4000:]}"
            return result
        return wait_until(guarded, what, timeout)

    def wait_log(self, pattern, since=0, timeout=60):
        """Returns the first match of a regular expression after `since` characters of the log."""
        return self.wait(lambda: re.search(pattern, self.log[since:]),
                         f"/{pattern}/ in the log", timeout)

    def get(self, path):
        """Returns the HTTP status and text, or (None, "") if nothing answers."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            return None, ""
        finally:
            connection.close()

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    @property
    def healthy(self):
        return self.get("/healthz")[0] == 200

    def wait_ready(self, ready=True, timeout=60):
        self.wait(lambda: self.ready == ready, f"/readyz to be {ready}", timeout)

    def status(self):
        return json.loads(self.get("/status")[1])

    def count(self, route, counter):
        """One of a route's counters in /status, such as "fed", since the last start."""
        return self.status()["routes"][route.name][counter]

    def wait_count(self, route, counter, least, timeout=60):
        self.wait(lambda: self.count(route, counter) >= least,
                  lambda: f"{least} {counter}; there are {self.count(route, counter)}", timeout)

    def run(self, program, *arguments, status=0, stdin=None, timeout=120):
        """Runs a program with this configuration. status=None accepts any exit status."""
        done = subprocess.run(
            [build_directory() / program, "-c", self.config_path, *map(str, arguments)],
            env=self.env, input=stdin or "", capture_output=True, errors="surrogateescape",
            timeout=timeout)
        _assert_no_sanitizer_report(done.stderr)
        assert status in (None, done.returncode), (
            f"{program} {arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def ctl(self, *arguments, **options):
        return self.run("delayctl", *arguments, **options)


def _assert_no_sanitizer_report(output):
    report = SANITIZER_LINE.search(output)
    assert not report, output[report.start():][:8000]
