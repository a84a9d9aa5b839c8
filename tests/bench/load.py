"""The load generator (`make load`), as a child process."""

import json
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

from harness.daemon import build_directory
from harness.processes import end, is_running, read_log, spawn, wait_until


class Load:
    """One run, started at once. Keywords are the options of `load --help`; a list repeats one.

    A report has published, confirmed and unconfirmed. With a queue, the last one also has
    received, lost (confirmed, but never came), duplicates, redelivered (by the broker, to this
    consumer), early, out_of_order (within a group), corrupt, foreign (of another run), late_ms
    (min, p50, p90, p99, max) and series.
    """

    def __init__(self, url, exchange, timeout_ms=600_000, **options):
        command = [build_directory() / "load"]
        options.update(url=url, exchange=exchange, timeout_ms=timeout_ms)
        for name, values in options.items():
            for value in values if isinstance(values, list) else [values]:
                command += [f"--{name.replace('_', '-')}",
                            value if isinstance(value, str) else int(value)]
        self._timeout = timeout_ms / 1000 + 60
        self._directory = tempfile.TemporaryDirectory(prefix="delayd-load-")
        self._output = Path(self._directory.name) / "output"
        self.process = spawn(command, self._output)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _report(self, index):
        def check():
            was_running = is_running(self.process)
            output = read_log(self._output)
            lines = [line for line in output.split("\n")[:-1] if line.startswith("{")]
            assert was_running or self.process.returncode == 0, f"load failed:\n{output[-2000:]}"
            return lines[index:]
        line, *_ = wait_until(check, "the load generator", self._timeout, interval=0.05)
        return json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))

    def wait_published(self):
        """Waits until each publish is answered or cut off, and returns the report so far."""
        return self._report(0)

    def wait(self):
        """Waits until all that was confirmed has arrived, or patience_ms has passed in vain."""
        return self._report(1)

    def stop_publishing(self):
        self.process.send_signal(signal.SIGUSR1)

    def close(self):
        end(self.process)
        self._directory.cleanup()


def run_load(url, exchange, **options):
    with Load(url, exchange, **options) as load:
        return load.wait()
