"""Unmodified redis-py, and Redis's own tools, against the servers that `run` starts."""
import os
import subprocess
import unittest

import redis

PORT = os.environ["TEST_PORT"]
CLUSTER_PORT = os.environ["TEST_CLUSTER_PORT"]
PASSWORD = os.environ["TEST_PASSWORD"]


class Case(unittest.TestCase):
    def setUp(self):
        self.client = redis.Redis("127.0.0.1", int(PORT), password=PASSWORD, client_name="test")
        self.addCleanup(self.client.close)
        self.client.flushall()


class RedisPy(Case):
    def test_bloom(self):
        bf = self.client.bf()
        self.assertTrue(bf.create("b", 0.001, 1000, expansion=4))
        self.assertEqual(bf.add("b", "pear"), 1)
        self.assertEqual(bf.madd("b", "pear", "plum"), [0, 1])
        self.assertEqual(bf.insert("b", ["fig"], noCreate=True), [1])
        self.assertEqual(bf.mexists("b", "fig", "quince"), [1, 0])
        info = bf.info("b")
        self.assertEqual((info.capacity, info.insertedNum, info.expansionRate), (1000, 3, 4))

    def test_cuckoo(self):
        cf = self.client.cf()
        self.assertTrue(cf.create("c", 1000, bucket_size=2))
        self.assertEqual(cf.insert("c", ["a", "a", "b"]), [1, 1, 1])
        self.assertEqual(cf.insertnx("c", ["a", "z"]), [0, 1])
        self.assertEqual(cf.delete("c", "a"), 1)
        self.assertEqual(cf.count("c", "a"), 1)
        info = cf.info("c")
        self.assertEqual((info.insertedNum, info.deletedNum, info.bucketSize), (3, 1, 2))

    def test_default_pipeline(self):
        pipeline = self.client.pipeline()
        for number in range(50000):
            pipeline.execute_command("CF.ADD", "c", number)
        pipeline.execute_command("CF.MEXISTS", "c", 0, 49999)
        self.assertEqual(pipeline.execute(), [1] * 50000 + [[1, 1]])

    def test_scripts(self):
        add = self.client.register_script("return redis.call('bf.madd', KEYS[1], unpack(ARGV))")
        self.client.script_flush()
        self.assertEqual(add(["b"], ["x", "x"]), [1, 0])
        pipeline = self.client.pipeline()
        add(["b"], ["x", "y"], client=pipeline)
        pipeline.eval("return redis.call('bf.card', KEYS[1])", 1, "b")
        self.assertEqual(pipeline.execute(), [[0, 1], 2])
        with self.assertRaisesRegex(redis.ResponseError, "WRONGTYPE"):
            self.client.eval("return redis.call('cf.add', KEYS[1], 1)", 1, "b")

    def test_dump_and_load(self):
        bf = self.client.bf()
        bf.madd("b", *range(1000))
        iterator, data = self.client.execute_command("BF.SCANDUMP", "b", 0)
        while iterator != 0:
            bf.loadchunk("copy", iterator, data)
            iterator, data = self.client.execute_command("BF.SCANDUMP", "b", iterator)
        debug = [self.client.execute_command("BF.DEBUG", key) for key in ("b", "copy")]
        self.assertEqual(debug[0], debug[1])

    def test_server_commands_parse(self):
        self.client.bf().add("b", "x")
        info = self.client.info("all")
        self.assertEqual((info["redis_version"], info["cluster_enabled"]), ("7.2.0", 0))
        self.assertEqual(info["db0"]["keys"], 1)
        self.assertGreater(info["cmdstat_bf.add"]["calls"], 0)
        self.assertEqual(self.client.command()["bf.madd"]["arity"], -3)
        self.assertIn("test", [client["name"] for client in self.client.client_list()])
        self.assertEqual(list(self.client.scan_iter()), [b"b"])

    def test_operators_commands_parse(self):
        self.assertEqual(self.client.role(), [b"master", 0, []])
        self.assertEqual([module[b"name"] for module in self.client.module_list()], [b"bf"])
        self.assertEqual(self.client.client_info()["name"], "test")
        self.assertEqual(self.client.command_getkeys("MEMORY", "USAGE", "b"), ["b"])
        self.client.bf().add("b", "x")
        self.client.config_resetstat()
        self.assertRaises(redis.ResponseError, self.client.cf().add, "b", "x")
        info = self.client.info("all")
        self.assertIn("errorstat_WRONGTYPE", info)
        self.assertEqual(info["total_error_replies"], 1)
        self.assertEqual(info["cmdstat_cf.add"]["failed_calls"], 1)

    def test_named_user(self):
        self.client.bf().add("other", "x")
        shop = redis.Redis("127.0.0.1", int(PORT), username="shop", password="till")
        self.addCleanup(shop.close)
        self.assertEqual(shop.bf().add("shop:b", "x"), 1)
        self.assertRaises(redis.exceptions.NoPermissionError, shop.bf().exists, "other", "x")
        self.assertRaises(redis.exceptions.NoPermissionError, shop.flushall)
        self.assertEqual(list(shop.scan_iter()), [b"shop:b"])
        self.assertEqual(self.client.client_kill_filter(user="shop"), 1)

    def test_cluster_client(self):
        cluster = redis.RedisCluster("127.0.0.1", int(CLUSTER_PORT), password=PASSWORD)
        self.addCleanup(cluster.close)
        cluster.flushall()
        keys = [f"k{number}" for number in range(20)]
        pipeline = cluster.pipeline()
        for key in keys:
            pipeline.execute_command("BF.ADD", key, "x")
        self.assertEqual(pipeline.execute(), [1] * len(keys))
        self.assertEqual(cluster.bf().mexists("k7", "x", "y"), [1, 0])
        self.assertGreater(cluster.memory_usage("k7"), 0)
        self.assertEqual([cluster.cluster_keyslot(key) for key in keys],
                         [cluster.keyslot(key) for key in keys])
        self.assertEqual(cluster.delete(*keys), len(keys))


class Tools(Case):
    def run_tool(self, tool, *arguments, stdin=""):
        command = [tool, "-p", PORT, "-a", PASSWORD, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotRegex(done.stderr, "WARNING|ERR")
        return done.stdout

    def test_plain(self):
        self.assertEqual(self.run_tool("redis-cli", "BF.MADD", "b", "x", "x"), "1\n0\n")
        self.assertEqual(self.run_tool("redis-cli", "-3", "BF.EXISTS", "b", "x"), "(true)\n")

    def test_help(self):
        text = self.run_tool("redis-cli", "HELP", "XF.MEXISTS")
        self.assertIn("key item [item ...]", text)

    def test_pipe(self):
        lines = "".join(f"CF.ADD c {n}" + ("\r\n\n" if n % 2 else "\n") for n in range(20000))
        self.assertIn("errors: 0, replies: 20000", self.run_tool("redis-cli", "--pipe", stdin=lines))
        self.assertEqual(self.client.cf().info("c").insertedNum, 20000)

    def test_scan_and_memkeys(self):
        for number in range(300):
            self.client.bf().add(f"k{number}", "x")
        self.client.cf().create("large", 100000)
        self.assertEqual(len(self.run_tool("redis-cli", "--scan", "--pattern", "k*").split()), 300)
        report = self.run_tool("redis-cli", "--memkeys")
        self.assertRegex(report, "Biggest MBbloomCF found '\"large\"'")

    def test_benchmark(self):
        report = self.run_tool("redis-benchmark", "-n", "2000", "-t", "ping", "--csv")
        self.assertIn("PING_INLINE", report)
        self.run_tool("redis-benchmark", "-n", "2000", "-c", "5", "-P", "4", "CF.ADD", "c", "x")
        self.assertEqual(self.client.cf().count("c", "x"), 2000)
