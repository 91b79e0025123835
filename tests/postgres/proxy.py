"""A relay between Tamis and the cluster, which can hold back a chosen message."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self.target = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.trigger = None
        self.is_holding, self.may_pass = threading.Event(), threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def hold(self, trigger):
        """Each connection stops at the first message that has these bytes."""
        self.is_holding.clear()
        self.may_pass.clear()
        self.trigger = trigger

    def release(self):
        self.trigger = None
        self.may_pass.set()

    def close(self):
        self.release()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, socket.create_connection(("127.0.0.1", self.target)) as far:
            back = threading.Thread(target=self._relay, args=[far, near], daemon=True)
            back.start()
            self._relay(near, far)
            back.join()

    def _relay(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if (trigger := self.trigger) and trigger in data:
                    self.is_holding.set()
                    self.may_pass.wait()
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
