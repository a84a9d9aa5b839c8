"""A synchronous replica of a private PostgreSQL, and a PgBouncer in front of one."""

import contextlib

from .postgres import Postgres
from .processes import HOST, end, free_port, is_listening, spawn, wait_for_server, wait_until


@contextlib.contextmanager
def synchronous_replica(primary):
    """From here on, the primary commits nothing that the replica does not have."""
    with Postgres(primary=primary) as replica:
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)],
                   "the replica to be synchronous")
        yield replica


def promote(replica):
    assert replica.sql("SELECT pg_promote() AS done")[0].done


def url_of_any(*servers):
    """A multi-host connection string."""
    first = servers[0]
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    return f"postgresql://{first.user}:{first.password}@{hosts}/{first.database}"


@contextlib.contextmanager
def pgbouncer(postgres, pool_mode):
    """Gives the URL that leads through it."""
    port, directory = free_port(), postgres.directory
    (directory / "pgbouncer.users").write_text(f'"{postgres.user}" "{postgres.password}"\n')
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host={HOST} port={postgres.port}\n"
        f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = pgbouncer.users\npool_mode = {pool_mode}\n")
    log_path = directory / "pgbouncer.log"
    process = spawn(["/usr/sbin/pgbouncer", "pgbouncer.ini"], log_path, user=postgres.account,
                    cwd=directory)
    try:
        wait_for_server(process, log_path, lambda: is_listening(port))
        yield postgres.url(port=port)
    finally:
        end(process)
