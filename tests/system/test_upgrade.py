"""What an earlier release stored opens whole."""

import struct

import pytest

from feature_support import HOUR_MS
from harness import ROOT, now_ms

MIGRATIONS = sorted((ROOT / "sql").glob("*.sql"))
NO_PROPERTIES = b"\0\0"


def create_schema(site, version):
    """As the release with that schema left it, with one route, whose id is 1."""
    owner = {"user": site.postgres.user}
    site.sql(f'CREATE SCHEMA "{site.name}"', **owner)
    site.sql("CREATE TABLE migration (version integer PRIMARY KEY,"
             " applied_at timestamptz NOT NULL DEFAULT now())", **owner)
    for number, path in enumerate(MIGRATIONS[:version], 1):
        site.sql(path.read_text(), **owner)
        site.sql("INSERT INTO migration VALUES (%s)", number)
    site.sql("UPDATE installation SET vhost = '/', id_base = 1000")
    site.sql("SELECT register('{orders}', NULL, 3600000, 3600000)")


def test_schema_6_keeps_its_messages_and_believes_its_receipts(site):
    route = site.route(plugin=True)
    create_schema(site, 6)
    due_ms, receipt_ms = now_ms(), now_ms() + HOUR_MS
    site.sql("SELECT schedule('orders', '', 'outbox', now())")
    site.sql("INSERT INTO message (route, fire_ms, id, due_ms, received_ms, routing_key,"
             " properties, body) VALUES (1, %s, 1, %s, 0, '', %s, 'store')",
             due_ms, due_ms, NO_PROPERTIES)
    site.sql("INSERT INTO fed VALUES (%s, 3, 2, %s, %s, 0, NULL, 1, %s, '', %s, 'plugin')",
             receipt_ms, due_ms, due_ms, f"127.0.0.1:{site.broker.port}", NO_PROPERTIES)

    daemon = site.start()
    daemon.wait_log(f"migrated schema .* to version {len(MIGRATIONS)}")
    assert {each.body for each in route.wait(2)} == {b"outbox", b"store"}
    assert route.wait_pending(1, "plugin")[0].body == b"plugin"

    # That release sent no notes around a receipt.
    daemon.wait_log("feeding the plugin")
    site.client.publish(f"{site.name}.own.receipts", struct.pack(">cqq", b"R", receipt_ms, 3))
    route.wait_pending(0)
    route.expect(2)


@pytest.mark.parametrize("program, arguments, status", [("delayd", [], 78),
                                                        ("delayctl", ["status"], 1)])
def test_a_schema_from_a_later_release_is_refused(site, program, arguments, status):
    site.route()
    create_schema(site, len(MIGRATIONS))
    site.sql("INSERT INTO migration VALUES (%s)", len(MIGRATIONS) + 1)
    refusal = site.daemon().run(program, *arguments, status=status)
    assert f"version {len(MIGRATIONS) + 1}" in refusal.stderr
