"""The other way to delay without the plugin: 28 TTL queues, one for each bit of the seconds."""

from .contenders import Ceiling, Delayd
from .measures import ONE_ROUTE, measure_ceiling, measure_flow
from .rows import Row

LEVELS = 28
# Three bits, so three queues. Most real delays have more, which makes the ladder slower.
DELAY_S = 7


class Ladder(Ceiling):
    """The routing key spells the delay in binary. A message enters at its highest set bit."""

    load_defaults = {"routing_key": ".".join(f"{DELAY_S:0{LEVELS}b}") + ".load"}

    def _level(self, level):
        return f"{self.site.name}.level.{level}"

    def _set_up(self):
        super()._set_up()
        channel, below = self.site.client.channel, self.site.routes["main"].target
        for level in range(LEVELS):
            name, higher_bits = self._level(level), "*." * (LEVELS - 1 - level)
            channel.exchange_declare(name, "topic", durable=True)
            channel.queue_declare(name, durable=True, arguments={
                "x-queue-type": "quorum", "x-message-ttl": 1000 << level,
                "x-dead-letter-exchange": below, "x-dead-letter-strategy": "at-least-once",
                "x-overflow": "reject-publish"})
            channel.queue_bind(name, name, f"{higher_bits}1.#")
            channel.exchange_bind(below, name, f"{higher_bits}0.#")
            below = name

    def _entrance(self, route):
        return self._level(DELAY_S.bit_length() - 1)


def run_ladder(rig):
    measure_ceiling(rig)
    for figure, kind in [("delayd", Delayd)] + [("ladder", Ladder)] * (not rig.options.no_peers):
        with rig.step(figure), kind(rig, ONE_ROUTE) as contender:
            measure_flow(contender, figure, rig.scaled(20_000), delay_ms=DELAY_S * 1000)


LADDER_ROWS = [
    Row(f"Pass 20,000 through a delay of {DELAY_S} s", "/s", "delayd", "ladder",
        peer_label="28 TTL levels"),
]
