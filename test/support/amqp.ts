import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { type ConfirmChannel, connect, type MessageProperties, type Options } from 'amqplib';
import { onTestFinished } from 'vitest';
import { findProgram } from '../../scripts/servers/programs.ts';
import { givenUrl } from './server-check.ts';
import type { TestServer } from './servers.ts';

export const urlOf = (server: TestServer) => server.process?.url ?? givenUrl('rabbitmq')!;

/** Does work on a connection of the test's own. */
export async function onBroker<T>(url: string, work: (channel: ConfirmChannel) => Promise<T>) {
  const connection = (await connect(url, { noDelay: true })).on('error', () => {});
  try {
    const channel = (await connection.createConfirmChannel()).on('error', () => {});
    const result = await work(channel);
    await channel.close();
    return result;
  } finally {
    await connection.close();
  }
}

/** A new queue, which goes when the test ends. */
export async function testQueue(url: string, type = 'classic', more = {}) {
  const name = `test-${randomUUID()}`;
  const declare = () =>
    onBroker(url, (channel) => channel.assertQueue(name, { arguments: { 'x-queue-type': type, ...more } }));
  const remove = () => onBroker(url, (channel) => channel.deleteQueue(name));
  const depth = async () => (await onBroker(url, (channel) => channel.checkQueue(name))).messageCount;
  await declare();
  onTestFinished(() => remove().then(() => {}));
  return {
    name,
    declare,
    remove,
    /** How many messages no consumer has. */
    depth,
    /** Publishes each as JSON, or a Buffer as it is. */
    put: (messages: unknown[], optionsOf = (_message): Options.Publish => ({ messageId: randomUUID() })) =>
      onBroker(url, (channel) => {
        for (const message of messages) {
          const body = Buffer.isBuffer(message) ? message : Buffer.from(JSON.stringify(message));
          channel.sendToQueue(name, body, { persistent: true, ...optionsOf(message) });
        }
        return channel.waitForConfirms();
      }),
    /** Takes all that it has. */
    take: () =>
      onBroker(url, async (channel) => {
        const { messageCount } = await channel.checkQueue(name);
        const taken: { text: string; properties: MessageProperties }[] = [];
        if (messageCount > 0)
          await new Promise<void>((resolve) => {
            void channel.consume(
              name,
              (message) => taken.push({ ...message!, text: String(message!.content) }) === messageCount && resolve(),
              { noAck: true },
            );
          });
        return taken;
      }),
  };
}

/** Evaluates Erlang in a test's own broker. */
export async function inBroker({ process: { folder } }: TestServer, code: string) {
  const call = promisify(execFile)(findProgram('rabbitmq-node')!, ['eval'], { cwd: folder });
  call.child.stdin!.end(`${code}.\n`);
  return (await call).stdout;
}
