// amqplib with no framework, tuned: a large prefetch, one write and one acknowledgement for many messages, and a window
// of confirms. It syncs nothing, and recognises no redelivery.
import { randomUUID } from 'node:crypto';
import { closeSync, createReadStream, openSync, writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { connect } from 'amqplib';

const { AMQP_URL, QUEUE, COUNT, INPUT, OUTPUT } = process.env;
const BATCH = 1000;

const connection = await connect(AMQP_URL, { noDelay: true });
const channel = await connection.createConfirmChannel();
await (process.argv[2] === 'consume' ? consume() : publish());
await channel.close();
await connection.close();

async function consume() {
  const file = openSync(OUTPUT, 'w');
  let [lines, count] = ['', 0];
  await channel.prefetch(5 * BATCH);
  await new Promise((resolve) => {
    void channel.consume(QUEUE, (message) => {
      lines += `${JSON.stringify(JSON.parse(message.content.toString()))}\n`;
      const isLast = ++count === Number(COUNT);
      if (count % BATCH > 0 && !isLast) return;
      writeSync(file, lines);
      lines = '';
      channel.ack(message, true);
      if (isLast) resolve();
    });
  });
  closeSync(file);
}

async function publish() {
  const id = randomUUID();
  const unconfirmed = [];
  let count = 0;
  for await (const line of createInterface({ input: createReadStream(INPUT) })) {
    const options = { messageId: `${id}.${count}`, contentType: 'application/json', persistent: true, mandatory: true };
    const body = Buffer.from(JSON.stringify(JSON.parse(line)));
    if (++count % BATCH > 0) channel.sendToQueue(QUEUE, body, options);
    else unconfirmed.push(new Promise((resolve) => channel.sendToQueue(QUEUE, body, options, resolve)));
    if (unconfirmed.length > 5) await unconfirmed.shift();
  }
  await channel.waitForConfirms();
}
