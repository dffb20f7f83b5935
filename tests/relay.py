"""A TCP relay on loopback in front of one of the tests' own servers, to break the link at will."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, server_port, delay=0.0):
        """`delay` is the seconds added to each round trip."""
        self.server_port = int(server_port)
        self.delay = delay
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.links = []
        self.abandoned = set()
        self.round_trips = 0
        self.forwarding = threading.Event()  # clear it, and every link goes silent
        self.forwarding.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.forwarding.set()
        for end in [self.listener, *(end for link in self.links for end in link)]:
            _hang_up(end)
            end.close()

    def reset_clients(self):
        """Break each link for its client, while the server's side stays open."""
        for client, server in self.links:
            self.abandoned.add(server)
            _hang_up(client)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self.server_port))
                except OSError:
                    client.close()
                    continue
                self.links.append((client, server))
                link = {"awaiting_reply": False}
                for ends in ((client, server, True), (server, client, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(*ends, link), daemon=True).start()

    def _pump(self, source, target, is_request, link):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request and not link["awaiting_reply"]:
                    self.round_trips += 1
                    time.sleep(self.delay)
                link["awaiting_reply"] = is_request
                self.forwarding.wait()
                target.sendall(data)
        self.forwarding.wait()
        if target not in self.abandoned:
            _hang_up(target)


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
