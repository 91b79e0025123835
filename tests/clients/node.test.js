// Unmodified npm clients against the server on TEST_PORT.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { createClient } = require("redis");
const Redis = require("ioredis");

const port = Number(process.env.TEST_PORT);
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
});
