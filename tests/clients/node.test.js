// Unmodified npm clients against the servers that `run` starts.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { BasicClientSideCache, createClient, createCluster } = require("redis");
const Redis = require("ioredis");

const port = Number(process.env.TEST_PORT);
const clusterPort = Number(process.env.TEST_CLUSTER_PORT);
const password = process.env.TEST_PASSWORD;

for (const RESP of [2, 3]) {
  test(`node-redis in RESP${RESP}`, async (t) => {
    const client = createClient({ RESP, password, socket: { host: "127.0.0.1", port } });
    await client.connect();
    t.after(() => client.close());
    await client.flushAll();

    await client.bf.reserve("b", 0.001, 1000, { EXPANSION: 4 });
    assert.equal(await client.bf.add("b", "pear"), true);
    assert.deepEqual(await client.bf.mAdd("b", ["pear", "plum"]), [false, true]);
    assert.deepEqual(await client.bf.mExists("b", ["plum", "fig"]), [true, false]);
    assert.equal((await client.bf.info("b"))["Expansion rate"], 4);

    await client.cf.reserve("c", 1000);
    assert.deepEqual(await client.cf.insert("c", ["a", "a"]), [true, true]);
    assert.equal(await client.cf.del("c", "a"), true);
    assert.equal(await client.cf.count("c", "a"), 1);
    assert.equal((await client.cf.info("c"))["Number of items deleted"], 1);

    const replies = await client.multi().bf.add("b", "fig").expire("b", 100).exec();
    assert.deepEqual(replies, [true, 1]);
    const check = "return redis.call('bf.exists', KEYS[1], ARGV[1])";
    assert.equal(await client.evalRo(check, { keys: ["b"], arguments: ["fig"] }), 1);
    const sha = await client.scriptLoad(check);
    assert.equal(await client.evalSha(sha, { keys: ["b"], arguments: ["quince"] }), 0);
    const keys = [];
    for await (const batch of client.scanIterator()) keys.push(...batch);
    assert.deepEqual(keys.sort(), ["b", "c"]);
  });
}

test("ioredis", async (t) => {
  const client = new Redis({ host: "127.0.0.1", port, password });
  t.after(() => client.disconnect());
  await client.flushall();

  assert.equal(await client.call("XF.LOAD", "x", "BITS", 32, "ITEMS", "a", "b"), 2);
  assert.deepEqual((await client.call("XF.MEXISTS", "x", "a", "z")).map(Number), [1, 0]);
  const block = await client.multi().call("BF.ADD", "b", "x").call("BF.CARD", "b").exec();
  assert.deepEqual(block.map(([error, reply]) => error ?? Number(reply)), [1, 1]);
  await assert.rejects(client.call("CF.ADD", "b", "x"), /WRONGTYPE/);

  const lua = "return redis.call('cf.addnx', KEYS[1], ARGV[1])";
  client.defineCommand("addOnce", { numberOfKeys: 1, lua });
  assert.equal(await client.addOnce("c", "x"), 1);
  await client.script("FLUSH");
  assert.equal(await client.addOnce("c", "x"), 0);
});

async function connected(t, client) {
  await client.connect();
  t.after(() => client.close());
  return client;
}

for (const trackingMode of ["optin", "plain"]) {
  test(`node-redis keeps no cached "no" past an add, in ${trackingMode} mode`, async (t) => {
    const options = { RESP: 3, password, socket: { host: "127.0.0.1", port } };
    const cache = new BasicClientSideCache({ trackingMode, strict: true });
    const client = await connected(t, createClient({ ...options, clientSideCache: cache }));
    const reader = client.withCommandOptions({ cache: true });
    const writer = await connected(t, createClient(options));
    await writer.flushAll();
    await writer.bf.reserve("b", 1e-9, 1000);

    for (let i = 0; i < 100; i++) {
      assert.equal(await reader.bf.exists("b", `item${i}`), false);
      await writer.bf.add("b", `item${i}`);
      assert.equal(await reader.bf.exists("b", `item${i}`), true);
    }
    assert.equal(cache.stats().missCount, 200);
  });
}

test("node-redis as a named user of a cluster", async (t) => {
  const rootNodes = [{ url: `redis://127.0.0.1:${clusterPort}` }];
  const defaults = { username: "shop", password: "till" };
  const cluster = await connected(t, createCluster({ rootNodes, defaults }));
  assert.equal(await cluster.bf.add("shop:node", "x"), true);
  assert.equal(await cluster.bf.exists("shop:node", "x"), true);
  await assert.rejects(cluster.bf.exists("other", "x"), /NOPERM/);
});

test("ioredis as a named user of a cluster", async (t) => {
  const redisOptions = { username: "shop", password: "till" };
  const cluster = new Redis.Cluster([{ host: "127.0.0.1", port: clusterPort }], { redisOptions });
  t.after(() => cluster.disconnect());
  assert.equal(Number(await cluster.call("BF.ADD", "shop:io", "x")), 1);
  assert.equal(Number(await cluster.call("BF.EXISTS", "shop:io", "x")), 1);
  await assert.rejects(cluster.call("BF.EXISTS", "other", "x"), /NOPERM/);
});
