// A consumer on KafkaJS. See ../README.md for the command line and the output.
const { execFileSync } = require("node:child_process");
const { setTimeout: sleep } = require("node:timers/promises");
const { Kafka, logLevel } = require("kafkajs");

const [bootstrap, topic, groupId, behaviour] = process.argv.slice(2);
const healthy = behaviour === "healthy";

const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.WARN });
// Six seconds is the shortest session that a broker allows by default.
const consumer = kafka.consumer(healthy ? { groupId } : { groupId, sessionTimeout: 6000 });
let gaveUp = false;

/** A handler that blocks the event loop stops the heartbeats, so the group evicts it. */
function workUntilEvicted() {
  execFileSync(process.execPath, [__filename, bootstrap, topic, groupId, "await-eviction"]);
}

async function awaitEviction() {
  await consumer.connect();
  while ((await consumer.describeGroup()).members.length > 0) await sleep(500);
  await consumer.disconnect();
}

/** @param {import("kafkajs").EachMessagePayload} payload */
async function eachMessage({ partition, message }) {
  if (gaveUp) return;
  console.log("record", String(partition), message.offset, String(message.value));
  if (healthy) return;
  if (String(message.value) === "19") workUntilEvicted();
  const offset = String(Number(message.offset) + 1);
  try {
    await consumer.commitOffsets([{ topic, partition, offset }]);
    console.log("commit", String(partition), offset);
  } catch {
    console.log("rejected", String(partition), offset);
    gaveUp = true;
    void consumer.disconnect();
  }
}

async function main() {
  console.log("version", require("kafkajs/package.json").version);
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({ autoCommit: healthy, eachMessage });
  // Just after a rebalance, disconnect() can leave a connection open, and the process with it.
  process.stdin.on("end", () => consumer.stop().then(() => process.exit())).resume();
}

if (healthy || behaviour === "overstay") void main();
else if (behaviour === "await-eviction") void awaitEviction();
else throw new Error(`unknown behaviour ${behaviour}`);
