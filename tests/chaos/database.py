"""States of PostgreSQL that last for a `with` block."""

import contextlib

FULL_DISK = "No space left on device"


@contextlib.contextmanager
def full_disk(site):
    """A trigger answers each new message as a full disk would. Deleting still works."""
    site.sql(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: {FULL_DISK}'; END $$;
        CREATE TRIGGER refuse BEFORE INSERT ON message FOR EACH ROW EXECUTE FUNCTION refuse()""")
    yield
    site.sql("DROP FUNCTION refuse CASCADE")


@contextlib.contextmanager
def read_only(postgres):
    postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    try:
        postgres.sql("SELECT pg_reload_conf()")
        yield
    finally:
        postgres.sql("ALTER SYSTEM RESET default_transaction_read_only")
        postgres.sql("SELECT pg_reload_conf()")


@contextlib.contextmanager
def old_snapshot(postgres):
    """As in a long dump: no row that is deleted meanwhile can be vacuumed."""
    with contextlib.closing(postgres.connect()) as connection:
        connection.set_session(isolation_level="REPEATABLE READ")
        connection.cursor().execute("SELECT txid_current()")
        yield
