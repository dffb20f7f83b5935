"""A TCP relay on loopback in front of one of the tests' own servers, to break the link at will."""

import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass


@dataclass(eq=False)
class Link:
    client: socket.socket
    server: socket.socket
    awaiting_reply: bool = False
    abandoned: bool = False  # the client is gone, and the server has not been told


class Relay:
    def __init__(self, server_port, delay=0.0):
        """`delay` is the seconds added to each round trip."""
        self.server_port = int(server_port)
        self.delay = delay
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.links = set()
        self.round_trips = 0
        self.forwarding = threading.Event()  # clear it, and every link goes silent
        self.forwarding.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.forwarding.set()
        _hang_up(self.listener)
        self.listener.close()
        for link in self.links.copy():
            _hang_up(link.client, link.server)

    def reset_clients(self):
        """Break each link for its client, while the server's side stays open."""
        for link in self.links.copy():
            link.abandoned = True
            _hang_up(link.client)

    def end_abandoned_links(self):
        """The server finds out at last, as its keepalives or its idle timeout would tell it."""
        _hang_up(*(link.server for link in self.links.copy() if link.abandoned))

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        address = ("127.0.0.1", self.server_port)
        with client, suppress(OSError), socket.create_connection(address) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(client, server)
            self.links.add(link)
            replies = threading.Thread(target=self._pump, args=(link, server, client), daemon=True)
            replies.start()
            self._pump(link, client, server)
            replies.join()
            self.links.remove(link)

    def _pump(self, link, source, target):
        is_request = source is link.client
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_request and not link.awaiting_reply:
                    self.round_trips += 1
                    if self.delay:
                        time.sleep(self.delay)
                link.awaiting_reply = is_request
                self.forwarding.wait()
                if not link.abandoned:
                    target.sendall(data)
        self.forwarding.wait()
        if not link.abandoned:
            _hang_up(target)


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
