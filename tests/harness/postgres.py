"""A private PostgreSQL server on loopback."""

import contextlib
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

import psycopg2
import psycopg2.extras

from .processes import (
    HOST, Server, end, free_port, is_running, read_log, run, spawn, wait_for_server)


def find_programs():
    found = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest = max(found, key=lambda path: float(path.parts[-3]), default=None)
    if newest is None:
        raise RuntimeError("no server under /usr/lib/postgresql: install postgresql")
    return newest.parent


class Postgres(Server):
    """One server. As a context manager it is started, then stopped and removed.

    The database `delayd` belongs to the ordinary role `delayd`; `admin` is the superuser.
    config: postgresql.conf settings. tls: an Authority. primary: makes this a replica of it.
    """

    user = database = "delayd"

    def __init__(self, config=None, tls=None, primary=None):
        self.programs = find_programs()
        self.port = free_port()
        self.password = primary.password if primary else secrets.token_hex(8)
        self.directory = Path(tempfile.mkdtemp(prefix="delayd-postgres-"))
        self.data = self.directory / "data"
        self.log_path = self.directory / "postgres.log"
        self.process = None
        self.primary = primary
        # PostgreSQL refuses to run as root.
        self.account = "postgres" if os.geteuid() == 0 else None
        self._hand_over(self.directory)
        self.config = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": "",
                       **self._tls_settings(tls), **(config or {})}

    def _hand_over(self, path):
        if self.account:
            shutil.chown(path, self.account)
        return path

    def _tls_settings(self, tls):
        if not tls:
            return {}
        files = zip(("ssl_ca_file", "ssl_cert_file", "ssl_key_file"),
                    (tls.ca_file, *tls.issue("localhost")))
        return {"ssl": "on", **{setting: self._hand_over(shutil.copy(path, self.directory))
                                for setting, path in files}}

    def tool(self, program, *arguments):
        """Runs one of the server's programs, such as pg_ctl, as the owner of its files."""
        return run([self.programs / program, *arguments], user=self.account, cwd=self.directory)

    def _create_files(self):
        if self.primary:
            self.tool("pg_basebackup", "-D", self.data, "-d", self.primary.url("admin"),
                      "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
            return
        password_file = self.directory / "password"
        password_file.write_text(self.password)
        self.tool("initdb", "-D", self.data, "--username=admin", "--auth=scram-sha-256",
                  f"--pwfile={self._hand_over(password_file)}", "--encoding=UTF8", "--no-locale",
                  "--no-sync")

    # Life cycle

    @property
    def running(self):
        return is_running(self.process)

    @property
    def log(self):
        return read_log(self.log_path)

    def start(self):
        """Starts the server with `config` as it now is, unless it is running."""
        if self.running:
            return self
        is_new = not self.data.exists()
        if is_new:
            self._create_files()
        (self.data / "postgresql.conf").write_text(
            "".join(f"{key} = '{value}'\n" for key, value in self.config.items()))
        self.process = spawn([self.programs / "postgres", "-D", self.data], self.log_path,
                             user=self.account, cwd=self.directory, death_signal="QUIT")
        wait_for_server(self.process, self.log_path, self._accepts_logins)
        if is_new and not self.primary:
            self.sql(f"CREATE ROLE {self.user} LOGIN PASSWORD %s", self.password,
                     database="postgres")
            self.sql(f"CREATE DATABASE {self.database} OWNER {self.user}", database="postgres")
        return self

    def _accepts_logins(self):
        try:
            self.connect(database="postgres").close()
        except psycopg2.OperationalError:
            return False
        return True

    def stop(self):
        end(self.process, signal.SIGINT)

    def kill(self):
        """kill -9 of the postmaster and all of its children."""
        if self.running:
            self.freeze()
            self._signal_children(signal.SIGKILL)
            end(self.process)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        self._signal_children(signal.SIGSTOP)

    def thaw(self):
        self._signal_children(signal.SIGCONT)
        self.process.send_signal(signal.SIGCONT)

    def _signal_children(self, how):
        # Each backend starts a session of its own, so there is no process group to signal.
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    os.kill(int(stat.parent.name), how)

    def close(self):
        if self.running:
            self.thaw()
        end(self.process, signal.SIGQUIT)
        shutil.rmtree(self.directory, ignore_errors=True)

    def restore(self):
        """Undoes a stop, a kill or a freeze."""
        self.start().thaw()

    # SQL

    def url(self, user=None, password=None, database=None, port=None, host=HOST):
        return (f"postgresql://{user or self.user}:{password or self.password}"
                f"@{host}:{port or self.port}/{database or self.database}")

    def connect(self, user="admin", database=None, schema=None):
        """A psycopg2 connection, for tests that need transactions. The caller closes it."""
        return psycopg2.connect(
            self.url(user, database=database), cursor_factory=psycopg2.extras.NamedTupleCursor,
            options=f'-c search_path="{schema}"' if schema else "")

    def sql(self, statement, *parameters, **where):
        """Runs a statement by itself. Returns its rows as named tuples, with bytea as bytes."""
        with contextlib.closing(self.connect(**where)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement, parameters or None)
            return [row._make(bytes(cell) if isinstance(cell, memoryview) else cell
                              for cell in row)
                    for row in ([] if cursor.description is None else cursor)]
