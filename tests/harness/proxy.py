"""A TCP proxy to one of the tests' own servers on loopback, which can misbehave like a network."""

import contextlib
import socket
import struct
import threading

from .processes import HOST, free_port

CHUNK_BYTES = 256 * 1024


class _Connection:
    def __init__(self, client, server, flowing):
        self.client, self.server = client, server
        self.flowing = flowing
        self.abandoned = False
        self.pumps = [threading.Thread(target=self._pump, args=ends, daemon=True)
                      for ends in ((client, server), (server, client))]
        for end, pump in zip((client, server), self.pumps):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pump.start()

    def _receive(self, source):
        try:
            return source.recv(CHUNK_BYTES)
        except OSError:
            return b""

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while True:
                data = self._receive(source)
                while not (self.flowing.wait(0.05) or self.abandoned):
                    continue
                if self.abandoned:
                    return
                if not data:
                    sink.shutdown(socket.SHUT_WR)
                    return
                sink.sendall(data)

    def reset(self, *ends):
        """Stops forwarding for good. The ends that are not named hear nothing of it."""
        self.abandoned = True
        for end in ends:
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                # A socket is not closed while a thread still waits to read from it.
                end.shutdown(socket.SHUT_RD)
            end.close()


class Proxy:
    """Listens on `port` until it is closed. `server` is a Broker or a Postgres."""

    def __init__(self, server):
        self.port = free_port()
        self.url = server.url(port=self.port)
        self._server_port = server.port
        self._connections = []
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = socket.create_server((HOST, self.port))
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        self.reset()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection((HOST, self._server_port))
                except OSError:
                    client.close()
                    continue
                self._connections.append(_Connection(client, server, self._flowing))

    def reset(self):
        """Resets both ends of every connection."""
        for connection in list(self._connections):
            connection.reset(connection.client, connection.server)

    def leave_half_open(self):
        """Resets the server's end of every connection, and does not tell the client."""
        for connection in list(self._connections):
            connection.reset(connection.server)

    def stall(self):
        """Nothing passes, on old connections or new ones, until resume()."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()
