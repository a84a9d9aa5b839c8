"""Ten million pending, against a thousand. The rows are copied inside PostgreSQL, to save time."""

import contextlib
import json
import math
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from .contenders import Delayd
from .million import measure_holding
from .rig import HOUR_MS
from .rows import Row, at_most, up_to

FEW = 1000
CANCELS = 100

# {key} is a pending message's, and {id} its delayd-id. No message has the header `absent`.
# The prefix is that of a hundredth of the keys.
COMMANDS = [
    "status", "forecast", "doctor", "migrate", "permissions", "list", "list --key {key}",
    "list --header absent=1", "show --key {key}", "show --id {id}", "failed list", "failed retry",
    "failed drop --yes", "pause main", "resume main", "send main body --delay 1h",
    "import - --route main", "reschedule main {key} +90m", "cancel main {key}",
    "purge", "purge --yes --key {other_key}", "purge --yes --key-prefix {prefix}",
    "failed retry --reason purged", "retire {spare}",
]
PLACEHOLDERS = {"key": "KEY", "other_key": "KEY", "id": "ID", "prefix": "TEXT", "spare": "ROUTE"}


def _key(number):
    return f"copy-{number:09}"


def _copy_rows(delayd, first, last):
    """Makes copies of the one message that was published, due over the hour after it."""
    def copy(start, end):
        delayd.site.sql(
            """INSERT INTO message (route, fire_ms, id, due_ms, received_ms, key, routing_key,
                                    properties, body)
               SELECT route, fire_ms + n / 3, n, due_ms + n / 3, received_ms,
                      convert_to('copy-' || lpad(n::text, 9, '0'), 'UTF8'), routing_key,
                      properties, body
               FROM (SELECT * FROM message WHERE length(body) = 256 ORDER BY id DESC LIMIT 1) model,
                    (SELECT generate_series(%s, %s) n) numbers""", start, end)
    middle = (first + last) // 2
    with ThreadPoolExecutor() as pool:
        list(pool.map(copy, (first, middle + 1), (middle, last)))
    delayd.site.sql("VACUUM ANALYZE message")
    delayd.site.sql("CHECKPOINT")


def _measure_cancel(delayd, figure, keys):
    times_ms = []
    with contextlib.closing(delayd.rig.postgres.connect(schema=delayd.site.name)) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for _ in range(CANCELS):
            start = time.perf_counter()
            cursor.execute("SELECT cancel('main', %s)", [next(keys)])
            times_ms.append((time.perf_counter() - start) * 1000)
            assert cursor.fetchone()[0], "a cancel found nothing"
    delayd.rig.record(figure, statistics.median(times_ms))


def _measure_commands(delayd, size, count, keys, spare):
    key = next(keys)
    [(tag,)] = delayd.site.sql("SELECT tag FROM installation")
    names = {"key": key, "other_key": next(keys), "spare": spare,
             "prefix": _key(0)[:-round(math.log10(count / 100))],
             "id": f"{tag}-{int(key.removeprefix('copy-')):x}"}
    record = json.dumps({"id": key, "due": int(time.time() * 1000) + HOUR_MS, "body": "body"})
    for command in COMMANDS:
        with delayd.rig.step(f"delayctl {command}"):
            start = time.perf_counter()
            delayd.daemon.ctl(*command.format(**names).split(), stdin=record, timeout=600)
            delayd.rig.record(f"{size}.{command}", (time.perf_counter() - start) * 1000)


def run_ten_million(rig):
    count, repeats = rig.scaled(10_000_000, least=2 * FEW), rig.options.repeats
    spares = ["spare1", "spare2"]
    with Delayd(rig, {name: {} for name in ["main", *spares]}) as delayd:
        delayd.wait_stored(delayd.load("main", consume=False, count=1, keys=1,
                                       delay_ms=2 * HOUR_MS))
        for name in spares:
            del delayd.daemon.config[f"route {name}"]
        for size, first, last in (("few", 1, FEW), ("many", FEW + 1, count)):
            delayd.stop()
            _copy_rows(delayd, first, last)
            delayd.daemon.start()
            keys = map(_key, random.Random(1).sample(range(first, last + 1), FEW))
            for _ in range(repeats):
                _measure_cancel(delayd, f"{size}.cancel", keys)
                if size == "many":
                    measure_holding(delayd)
            # Once only: some of the commands read every row.
            _measure_commands(delayd, size, last, keys, spares.pop())


def _against_few(text, figure, target=None):
    return Row(text, "ms", f"many.{figure}", f"few.{figure}", target, peer_label="1,000 pending")


TEN_MILLION_ROWS = [
    Row("Memory with ten million pending", "MB", "delayd.memory", target=up_to(100)),
    Row("PostgreSQL's memory, shared buffers included", "MB", "postgres.memory"),
    Row("PostgreSQL's table and indexes", "MB", "postgres.disk"),
    Row("p99 of 1,000/s", "ms", "delayd.steady", target=up_to(20)),
    Row("Delivering again after a restart", "s", "delayd.restart", target=up_to(2)),
    _against_few("One SQL cancel, committed", "cancel", at_most(1.5)),
    *(_against_few("delayctl " + command.format(**PLACEHOLDERS), command) for command in COMMANDS),
]
