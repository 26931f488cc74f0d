import { equal, ok } from 'node:assert';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ConfirmChannel, connect } from 'amqplib';
import { isInstalled } from '../scripts/servers/recipes.ts';
import { Server } from '../scripts/servers/server.ts';
import { compete, type Contender } from './support/contest.ts';
import { type Finished, MissingProgram, projectFile, timeFlow, timeNode } from './support/programs.ts';

const COUNT = Number(process.env.BENCH_MESSAGES || 300_000);

const QUEUE = 'bench';

type Role = 'consume' | 'publish';

type Program = (folder: string, env: Record<string, string>) => Promise<Finished>;

/** `BENCH_AMQP_URL` names a broker of your own, whose queue `bench` is then replaced. */
export async function benchRabbitmq(base: string): Promise<void> {
  const given = process.env.BENCH_AMQP_URL;
  if (!given && !isInstalled('rabbitmq')) throw new MissingProgram('it needs RabbitMQ. Run scripts/install-servers');
  const server = given ? undefined : await Server.start('rabbitmq');
  const url = given || server!.url;
  const connection = await connect(url, { noDelay: true });
  try {
    const channel = await connection.createConfirmChannel();
    for (const role of ['consume', 'publish'] as const)
      for (const type of ['classic', 'quorum']) await contest(base, url, channel, role, type);
  } finally {
    await connection.close();
    await server?.remove();
  }
}

async function contest(base: string, url: string, channel: ConfirmChannel, role: Role, type: string): Promise<void> {
  const input = join(base, 'input.jsonl');
  const text = Array.from({ length: COUNT }, (_, id) => `${JSON.stringify(order(id))}\n`).join('');
  writeFileSync(input, text);
  const peer = (as: Role, env: Record<string, string>): Promise<Finished> =>
    timeNode([projectFile('bench/peers/amqplib.js'), as], env);

  const checked =
    (time: Program): Contender =>
    async (folder) => {
      const output = join(folder, 'output.jsonl');
      const env = { AMQP_URL: url, QUEUE, COUNT: `${COUNT}`, ROLE: role, INPUT: input, OUTPUT: output };
      await channel.deleteQueue(QUEUE);
      await channel.assertQueue(QUEUE, { arguments: { 'x-queue-type': type } });
      if (role === 'consume') await peer('publish', env);
      const finished = await time(folder, env);
      equal((await channel.checkQueue(QUEUE)).messageCount, role === 'consume' ? 0 : COUNT);
      if (role === 'consume') ok(readFileSync(output, 'utf8') === text, 'the output differs from the input');
      await channel.deleteQueue(QUEUE);
      return finished;
    };

  const name = `amqplib, ${role} ${type}`;
  const ours = `Millrace, ${role} ${type}`;
  await compete(base, {
    title: `${COUNT.toLocaleString('en')} persistent messages ${role === 'consume' ? 'from' : 'to'} a ${type} queue`,
    count: COUNT,
    rounds: 3,
    contenders: {
      [name]: checked((_folder, env) => peer(role, env)),
      [ours]: checked((folder, env) => timeFlow('bench/flows/rabbitmq.js', folder, env)),
    },
    targets: role === 'consume' ? [[ours, 0.8, name]] : [],
  });
}

function order(id: number): object {
  return { id, customer: `customer-${id % 977}`, amount: ((id % 9973) / 7).toFixed(2), items: [id % 13, id % 101] };
}
