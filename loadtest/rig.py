"""What the measuring scripts share: a server of their own, and a plain client of it."""

import contextlib
import json
import multiprocessing
import os
import socket
import subprocess
import tempfile
import threading
import time


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=600)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = self.socket.makefile("rb")

    def __call__(self, *words):
        self.socket.sendall(encode(*words))
        return self.read()

    def read(self):
        line = self.replies.readline()
        kind, rest = line[:1], line[1:-2].decode()
        if kind == b"*":
            return [self.read() for _ in range(int(rest))]
        if kind == b"$":
            return self.replies.read(int(rest) + 2)[:-2].decode()
        if kind not in (b"+", b":"):
            raise RuntimeError(f"the server said {line!r}")
        return int(rest) if kind == b":" else rest

    def count_yes(self, request, n_items):
        """Sends a command of many items, and counts its ones without parsing each."""
        self.socket.sendall(request)
        if (header := self.replies.readline()) != b"*%d\r\n" % n_items:
            raise RuntimeError(f"the server said {header!r}")
        return self.replies.read(4 * n_items).count(b":1")

    def describe(self, key):
        pairs = self("FILTER.INFO", key)
        return dict(zip(pairs[::2], pairs[1::2]))


class Server:
    def __init__(self, build, port, process, ready_seconds):
        self.build, self.port, self.process, self.pid = build, port, process, process.pid
        self.url = f"redis://127.0.0.1:{port}"
        self.ready_seconds = ready_seconds
        self.call = Client(port)

    def status_bytes(self, field="VmRSS"):
        with open(f"/proc/{self.pid}/status") as status:
            return 1024 * next(int(line.split()[1]) for line in status if line.startswith(field))

    def reset_peak(self):
        with open(f"/proc/{self.pid}/clear_refs", "w") as control:
            control.write("5")

    def n_descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def info(self, name):
        return float(self.call("INFO").partition(f"\n{name}:")[2].split()[0])

    def bench_command(self, flags):
        return [f"{self.build}/tamis-bench", "--json", "--url", self.url, *flags.split()]

    def bench(self, flags):
        return json.loads(subprocess.check_output(self.bench_command(flags)))

    def tamis(self, *arguments):
        """Runs a client subcommand against this server, and returns the seconds that it took."""
        start = time.monotonic()
        command = [f"{self.build}/tamis", *arguments, "--url", self.url]
        subprocess.run(command, check=True, capture_output=True)
        return time.monotonic() - start


@contextlib.contextmanager
def running(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def free_port():
    """Bound but not listening, a socket keeps the port for the server alone."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def scratch():
    return tempfile.TemporaryDirectory(prefix="tamis-")


@contextlib.contextmanager
def served(build, *flags, read_log=True):
    """The log goes to a pipe. Without `read_log`, nothing reads it once the server is ready."""
    env = {name: value for name, value in os.environ.items() if "TAMIS_" not in name}
    with free_port() as port, scratch() as home:
        command = [f"{build}/tamis", "serve", "--port", str(port), "--dir", f"{home}/data", *flags]
        start, logged = time.monotonic(), ""
        with running(command, stderr=subprocess.PIPE, text=True, env=env) as process:
            while not logged.endswith(": ready\n"):
                if not (line := process.stderr.readline()):
                    raise RuntimeError(f"the server did not start:\n{logged}")
                logged += line
            if read_log:
                threading.Thread(target=process.stderr.read, daemon=True).start()
            yield Server(build, port, process, time.monotonic() - start)


def print_table(build, *measures):
    for measure in measures:
        for what, figure in measure(build):
            print(f"| {what} | {figure} |", flush=True)


def _time_requests(port, words, pipe):
    client, longest = Client(port), 0
    pipe.send(None)
    while not pipe.poll(0.0002):
        start = time.perf_counter()
        client(*words)
        longest = max(longest, time.perf_counter() - start)
    pipe.send(1000 * longest)


def longest_wait_ms(server, action, words=("PING",)):
    """The longest that another process waits for a reply to `words` while `action` runs."""
    ours, theirs = multiprocessing.Pipe()
    prober = multiprocessing.Process(target=_time_requests, args=(server.port, words, theirs))
    prober.start()
    ours.recv()
    try:
        action()
    finally:
        ours.send(None)
        prober.join()
    return ours.recv()
