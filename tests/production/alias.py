"""One loopback port for several servers, in place of a network alias that Docker resolves to those that are up."""

import random
import select
import socket
import socketserver
import threading
from contextlib import suppress


class Alias(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, ports):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._ports = self.server_address[1], ports
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        for port in random.sample(self._ports, len(self._ports)):
            try:
                server = socket.create_connection(("127.0.0.1", port))
            except ConnectionError:
                continue
            with server, suppress(ConnectionError):
                _relay(client, server)
            return

    def close(self):
        self.shutdown()
        self.server_close()


def _relay(one, other):
    for each in (one, other):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
