"""Tamis as Prometheus, its Redis exporter and TLS clients see it. Run by make test-monitoring."""

import json
import os
import re
import socket
import ssl
import subprocess
import tempfile
import time
import unittest
import urllib.parse
import urllib.request
from pathlib import Path

import redis

ALERTS = Path(__file__).resolve().parents[2] / "conf" / "alerts.yml"
HOSTILE_KEYS = [b"", b'"} 1\ntamis_up\\', b"\xff\xfe", b"%FF%FE", b"\0", "café".encode(),
                b"k" * 4096, b"k" * 4095 + b"l", b"k" * 127 + "é".encode()]
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(port, path):
    with HTTP.open(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
        return response.read().decode()


def eventually(attempt):
    """The first true result of `attempt`, which may fail to connect meanwhile."""
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except (OSError, redis.ConnectionError):
            pass
        time.sleep(0.02)
    raise AssertionError("still not true after 30 seconds")


def run(*command, stdin=b""):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=60, check=False)
    if done.returncode != 0:
        raise AssertionError(f"{command}: {(done.stdout + done.stderr).decode()}")
    return done.stdout.decode()


class Monitoring(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.dir = Path(scratch.name)
        self.cert, self.key = str(self.dir / "cert.pem"), str(self.dir / "key.pem")
        run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=tamis", "-addext", "subjectAltName=IP:127.0.0.1",
            "-out", self.cert, "-keyout", self.key)
        self.port, self.tls_port, self.metrics_port = (self.free_port() for _ in range(3))
        self.server = self.serve(self.port, self.metrics_port, "--tls-port", self.tls_port,
                                 "--tls-cert-file", self.cert, "--tls-key-file", self.key,
                                 "--tls-ca-cert-file", self.cert, "--logformat", "json")
        self.client = redis.Redis("127.0.0.1", self.port)
        self.addCleanup(self.client.close)

    def tearDown(self):
        self.server.terminate()
        self.assertEqual(self.server.wait(), 0, self.log())

    def free_port(self):
        """Bound but not listening, a socket keeps the kernel from handing the port out again."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return holder.getsockname()[1]

    def start(self, *command):
        with open(self.dir / f"{Path(command[0]).name}.log", "ab") as log:
            process = subprocess.Popen(map(str, command), stdout=log, stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def serve(self, port, metrics_port, *flags):
        server = self.start(os.environ["TAMIS"], "serve", "--port", port, "--metrics-port",
                            metrics_port, "--dir", self.dir / str(port), "--hash-seed", 1, *flags)
        eventually(lambda: server.poll() is not None or get(metrics_port, "/readyz"))
        self.assertIsNone(server.poll(), self.log())
        return server

    def log(self):
        return (self.dir / "tamis.log").read_text()

    def populate(self):
        for key in HOSTILE_KEYS:
            self.client.execute_command("BF.INSERT", key, "CAPACITY", 10, "ITEMS", *range(50))
        self.client.execute_command("CF.INSERT", "full", "CAPACITY", 100, "ITEMS", *range(50))
        self.client.execute_command("BF.INSERT", "fixed", "CAPACITY", 100, "NONSCALING", "ITEMS",
                                    *range(99))
        self.client.execute_command("XF.LOAD", "set", "ITEMS", *range(1000))
        return len(HOSTILE_KEYS) + 3

    def test_promtool_accepts_the_rules_and_every_metric_that_they_use(self):
        self.populate()
        served = set()
        for port in self.metrics_port, self.start_fleet()[1]:
            page = get(port, "/metrics")
            run("promtool", "check", "metrics", stdin=page.encode())
            served.update(re.findall(r"^# TYPE (\w+)", page, re.M))
        run("promtool", "check", "rules", ALERTS)
        used = set(re.findall(r"\btamis_\w+", ALERTS.read_text()))
        self.assertEqual(used - served, set())

    def test_the_fleet_rules_fire_when_they_should(self):
        run("promtool", "test", "rules", Path(__file__).with_name("fleet_alerts.yml"))

    def test_the_rules_for_declared_filters_fire_when_they_should(self):
        run("promtool", "test", "rules", Path(__file__).with_name("filter_alerts.yml"))

    def test_a_failed_export_and_an_incomplete_filter_raise_alerts(self):
        port, metrics_port = self.free_port(), self.free_port()
        self.serve(port, metrics_port, "--filter", "users loaded")
        load = os.environ["TAMIS"], "load", "users", "--url", f"redis://127.0.0.1:{port}", "--exec"
        query = self.start_prometheus(metrics_port)
        eventually(lambda: query('ALERTS{alertname="TamisFilterIncomplete",filter="users"}'))
        self.assertEqual(query("tamis_filter_last_load_timestamp_seconds"), [])
        run(*load, "seq 10")
        eventually(lambda: not query("ALERTS"))
        self.assertTrue(query("time() - tamis_filter_last_load_timestamp_seconds < 600"))
        self.assertRaises(AssertionError, run, *load, "seq 10; exit 3")
        eventually(lambda: query('ALERTS{alertname="TamisBuildFailed",alertstate="firing"}'))
        self.assertTrue(query('tamis_filter_failures_total{source="loaded"} == 1'))
        self.assertTrue(query("time() - tamis_filter_last_failure_timestamp_seconds < 600"))
        run("promtool", "check", "metrics", stdin=get(metrics_port, "/metrics").encode())

    def start_fleet(self):
        """Returns the engine's process and the metrics port of its one node."""
        engine_port, port, metrics_port = (self.free_port() for _ in range(3))
        engine = self.start("redis-server", "--bind", "127.0.0.1", "--port", engine_port,
                            "--dir", self.dir)
        self.serve(port, metrics_port, "--fleet-url", f"redis://127.0.0.1:{engine_port}")
        return engine, metrics_port

    def test_an_engine_that_dies_raises_an_alert(self):
        engine, metrics_port = self.start_fleet()
        query = self.start_prometheus(metrics_port)
        eventually(lambda: query("tamis_fleet_writable == 1") and not query("ALERTS"))
        engine.kill()
        eventually(lambda: query('ALERTS{alertname="TamisFleetRefusingWrites"}'))

    def start_prometheus(self, metrics_port):
        """Returns a function that runs a query."""
        config = self.dir / "prometheus.yml"
        config.write_text(json.dumps({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "200ms"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "tamis", "static_configs": [
                {"targets": [f"127.0.0.1:{metrics_port}"]}]}]}))
        port = self.free_port()
        self.start("prometheus", f"--config.file={config}", f"--storage.tsdb.path={self.dir}/tsdb",
                   f"--web.listen-address=127.0.0.1:{port}")

        def query(text):
            answer = get(port, "/api/v1/query?query=" + urllib.parse.quote(text))
            return json.loads(answer)["data"]["result"]

        return query

    def test_a_filter_that_cannot_grow_raises_an_alert_with_memory_to_spare(self):
        self.client.execute_command("BF.RESERVE", "seen", 0.001, 1000, "EXPANSION", 1000)
        self.client.config_set("maxmemory", "1mb")
        query = self.start_prometheus(self.metrics_port)
        eventually(lambda: query("tamis_growth_refusals_total"))
        self.assertEqual(query("ALERTS"), [])
        self.client.execute_command("BF.MADD", "seen", *range(1100))
        eventually(lambda: len(query('ALERTS{alertstate="firing"}')) > 1)
        self.assertEqual({(a["metric"]["alertname"], a["metric"].get("code")) for a in query("ALERTS")},
                         {("TamisFilterCannotGrow", None), ("TamisErrorReplies", "OOM")})

    def test_the_first_error_of_a_kind_raises_an_alert(self):
        self.client.execute_command("BF.ADD", "seen", "x")
        query = self.start_prometheus(self.metrics_port)
        eventually(lambda: query("tamis_errors_total"))
        self.assertEqual(query("ALERTS"), [])
        self.assertRaises(redis.ResponseError, self.client.execute_command, "CF.ADD", "seen", "x")
        alerts = eventually(lambda: query('ALERTS{alertstate="firing"}'))
        self.assertEqual([(a["metric"]["alertname"], a["metric"]["code"]) for a in alerts],
                         [("TamisErrorReplies", "WRONGTYPE")])

    def test_prometheus_scrapes_it_and_raises_the_right_alert(self):
        n_filters = self.populate()
        query = self.start_prometheus(self.metrics_port)
        alerts = eventually(lambda: query("ALERTS"))
        self.assertEqual([a["metric"]["alertname"] for a in alerts], ["TamisFilterNearlyFull"])
        self.assertEqual(query("up")[0]["value"][1], "1")
        names = {series["metric"].get("filter", "") for series in query("tamis_filter_items")}
        self.assertEqual(len(names), n_filters)
        self.assertLessEqual({"café", '"} 1%0Atamis_up\\', "%FF%FE", "%25FF%25FE"}, names)

    def test_the_redis_exporter_reports_it_up(self):
        n_filters = self.populate()
        port = self.free_port()
        self.start("prometheus-redis-exporter", f"-redis.addr=redis://127.0.0.1:{self.port}",
                   f"-web.listen-address=127.0.0.1:{port}")
        page = eventually(lambda: get(port, "/metrics"))
        for line in ["redis_up 1", f'redis_db_keys{{db="db0"}} {n_filters}',
                     'redis_commands_total{cmd="cf.insert"} 1', "redis_net_input_bytes_total ",
                     "redis_memory_used_bytes "]:
            self.assertIn("\n" + line, page)

    def test_every_log_line_is_json(self):
        self.populate()
        eventually(lambda: self.log().count("has outgrown") == len(HOSTILE_KEYS))
        messages = [json.loads(line)["message"] for line in self.log().splitlines()]
        self.assertTrue(any(m.startswith(r'filter "\"} 1\x0atamis_up\\" has') for m in messages))

    def test_redis_cli_pipes_over_tls(self):
        cli = ["redis-cli", "--tls", "--cacert", self.cert, "--cert", self.cert, "--key", self.key,
               "-h", "127.0.0.1", "-p", str(self.tls_port)]
        adds = b"".join(b"BF.ADD seen %d\r\n" % i for i in range(200_000))
        self.assertIn("errors: 0, replies: 200000", run(*cli, "--pipe", stdin=adds))
        self.assertEqual(run(*cli, "BF.EXISTS", "seen", "199999"), "1\n")

    def test_redis_py_sends_a_large_pipeline_over_tls(self):
        with redis.Redis("127.0.0.1", self.tls_port, ssl=True, ssl_ca_certs=self.cert,
                         ssl_certfile=self.cert, ssl_keyfile=self.key) as client:
            pipeline = client.pipeline(transaction=False)
            for i in range(30_000):
                pipeline.execute_command("CF.ADD", "ids", i)
            pipeline.execute_command("CF.MEXISTS", "ids", *range(30_000))
            blob = bytes(range(256)) * 80_000
            *added, found, echoed = pipeline.echo(blob).execute()
        self.assertTrue(added == found == [1] * 30_000 and echoed == blob)

    def test_a_slow_reader_gets_every_byte_over_tls_and_delays_no_one(self):
        context = ssl.create_default_context(cafile=self.cert)
        context.load_cert_chain(self.cert, self.key)
        blob = bytes(range(256)) * 40_000
        reply = b"$%d\r\n%s\r\n" % (len(blob), blob)
        with context.wrap_socket(socket.create_connection(("127.0.0.1", self.tls_port)),
                                 server_hostname="127.0.0.1") as slow:
            slow.sendall(b"*2\r\n$4\r\nECHO\r\n" + reply)
            received = bytearray()
            while len(received) < len(reply) and (piece := slow.recv(8192)):
                received += piece
                self.assertTrue(self.client.ping())
                time.sleep(0.0005)
            slow.unwrap()
        self.assertTrue(received == reply)


if __name__ == "__main__":
    unittest.main()
