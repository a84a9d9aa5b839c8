"""Where RabbitMQ and the Erlang that it was built for are installed."""

import functools
import os
import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Installation:
    home: Path
    erlang_bin: Path
    version: str

    @property
    def series(self):
        return tuple(map(int, self.version.split(".")[:2]))

    @property
    def major(self):
        return self.series[0]

    @property
    def erl_call(self):
        root = (self.erlang_bin / "erl").resolve().parents[1]
        return next(root.glob("**/bin/erl_call"))


@functools.cache
def find_installation():
    """DELAYD_RABBITMQ_HOME (the directory of sbin and plugins), or else Debian's package."""
    chosen = os.environ.get("DELAYD_RABBITMQ_HOME")
    homes = [Path(chosen)] if chosen else Path("/usr/lib/rabbitmq/lib").glob("rabbitmq_server-*")
    home = max((home.resolve() for home in homes), default=None)
    if home is None or not (home / "sbin/rabbitmq-server").exists():
        raise RuntimeError(
            f"no sbin/rabbitmq-server in {chosen or '/usr/lib/rabbitmq/lib'}: "
            "install rabbitmq-server, or point DELAYD_RABBITMQ_HOME at another broker")
    # A conda prefix keeps the broker in lib/rabbitmq and its own Erlang in bin.
    erl = shutil.which("erl", path=f"{home}/../../bin:{os.environ['PATH']}")
    if erl is None:
        raise RuntimeError(f"no erl beside {home} or on the PATH")
    version = next(home.glob("plugins/rabbit-[0-9]*")).name.removeprefix("rabbit-")
    return Installation(home, Path(erl).parent.resolve(), version)
