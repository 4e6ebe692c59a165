// A consumer on KafkaJS. See ../README.md for the command line and the output.
const { setTimeout: sleep } = require("node:timers/promises");
const { Kafka, logLevel } = require("kafkajs");

const [bootstrap, topic, groupId, behaviour] = process.argv.slice(2);
const healthy = behaviour === "healthy";
if (!healthy && behaviour !== "overstay") throw new Error(`unknown behaviour ${behaviour}`);

const kafka = new Kafka({ brokers: [bootstrap], logLevel: logLevel.WARN });
// Six seconds is the shortest session that a broker allows by default.
const consumer = kafka.consumer(healthy ? { groupId } : { groupId, sessionTimeout: 6000 });
let gaveUp = false;

/** KafkaJS sends no heartbeat while a handler runs, so the group evicts a slow one. */
async function workUntilEvicted() {
  while ((await consumer.describeGroup()).members.length > 0) await sleep(500);
}

/** @param {import("kafkajs").EachMessagePayload} payload */
async function eachMessage({ partition, message }) {
  if (gaveUp) return;
  console.log("record", String(partition), message.offset, String(message.value));
  if (healthy) return;
  if (String(message.value) === "19") await workUntilEvicted();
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
  process.stdin.on("end", () => consumer.disconnect()).resume();
}

void main();
