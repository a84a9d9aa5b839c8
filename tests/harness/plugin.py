"""The two implementations of the x-delayed-message exchange type, behind one interface."""

import os
import shutil
from pathlib import Path

from .processes import ROOT, run


class RealPlugin:
    application = "rabbitmq_delayed_message_exchange"
    description = "the real plugin"
    server = "rabbit_delayed_message"
    count_function = "rabbit_delayed_message:messages_delayed"
    forget_expression = """
        [{atomic, ok}, {atomic, ok}] =
            [mnesia:clear_table(Table) || Table <- mnesia:system_info(local_tables),
             lists:prefix("rabbit_delayed_message", atom_to_list(Table))]"""

    def install(self, installation, directory, env):
        """Returns the directory to add to the broker's plugin path."""
        source = Path(os.environ["DELAYD_PLUGIN_DIR"]).resolve()
        if not any(source.glob(f"{self.application}-*")):
            raise RuntimeError(f"DELAYD_PLUGIN_DIR: no {self.application}-* in {source}")
        return source


class StandIn:
    application = "delay_stand_in"
    description = "the stand-in for the plugin"
    server = "delay_stand_in"
    count_function = "delay_stand_in:held"
    forget_expression = "delay_stand_in:forget()"

    def install(self, installation, directory, env):
        """Compiles it for this broker, and returns the directory to add to the plugin path."""
        source = ROOT / "tests/stand_in"
        ebin = directory / "stand-in" / f"{self.application}-1.0.0" / "ebin"
        ebin.mkdir(parents=True)
        shutil.copy(source / f"{self.application}.app", ebin)
        defines = ["-DMESSAGE_CONTAINERS"] if installation.major >= 4 else []
        run([installation.erlang_bin / "erlc", "-Werror", *defines, "-o", ebin,
             *source.glob("*.erl")], env={**env, "ERL_LIBS": str(installation.home / "plugins")})
        return ebin.parents[1]


REAL = RealPlugin()
STAND_IN = StandIn()
DEFAULT = REAL if os.environ.get("DELAYD_PLUGIN_DIR") else STAND_IN
