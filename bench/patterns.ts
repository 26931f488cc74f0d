import { ok } from 'node:assert';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { buildPeer } from './support/build-peer.ts';
import { compete, type Contender } from './support/contest.ts';
import { type Order, orderOf } from './support/order-lines.js';
import type { OrderHandler } from './support/orders.ts';
import { program, projectFile, timeFlow, timeNode, timeProcess } from './support/programs.ts';

const COUNT = 1e6;

/**
 * Splits each order into its lines, filters and prices them, and adds them up. Only Millrace could resume. Orders that
 * are made in memory leave little but the patterns to time; with a file, parsing takes much of it.
 */
export async function benchPatterns(base: string): Promise<void> {
  const INPUT = join(base, 'orders.jsonl');
  const random = Array.from({ length: COUNT }, (_, id) => randomOrder(id));
  writeFileSync(INPUT, random.map((order) => `${JSON.stringify(order)}\n`).join(''));
  await contest(base, 'made in memory', '', totalsOf(Array.from({ length: COUNT }, (_, id) => orderOf(id))));
  await contest(base, 'read from JSON Lines', INPUT, totalsOf(random));
}

/** With no `INPUT`, each contender makes the orders itself. */
async function contest(base: string, origin: string, INPUT: string, expected: string): Promise<void> {
  const contender =
    (handle: OrderHandler): Contender =>
    async (folder) => {
      const env = { INPUT, OUTPUT: join(folder, 'totals.jsonl'), COUNT: String(COUNT) };
      const finished = await handle(folder, env);
      ok(readFileSync(env.OUTPUT, 'utf8').trimEnd() === expected, "the output must have each order's total");
      return finished;
    };
  await compete(base, {
    title: `Split, filter, transform and aggregate a million orders of 1 to 5 lines, ${origin}`,
    count: COUNT,
    rounds: 3,
    contenders: {
      'Spring Integration': contender(java(base, 'SpringIntegration')),
      Camel: contender(java(base, 'Camel')),
      RxJS: contender((_, env) => timeNode([projectFile('bench/peers/rxjs.js')], env)),
      Millrace: contender((folder, env) => timeFlow('bench/flows/totals.js', folder, env)),
    },
    targets: [
      ['Millrace', 2, 'Spring Integration'],
      ['Millrace', 2, 'Camel'],
      ['Millrace', 1, 'RxJS'],
    ],
  });
}

function randomOrder(id: number): Order {
  const upTo = (most: number): number => Math.floor(Math.random() * (most + 1));
  const lines = Array.from({ length: 1 + upTo(4) }, () => ({
    sku: `S${upTo(99_999)}`,
    quantity: upTo(4),
    cents: upTo(9999),
  }));
  return { id, customer: `C${upTo(999_999)}`, lines };
}

function totalsOf(orders: Order[]): string {
  return orders
    .map(({ id, lines }) => ({ id, cents: lines.reduce((sum, line) => sum + line.quantity * line.cents, 0) }))
    .map((total) => JSON.stringify(total))
    .join('\n');
}

/** Runs a class of bench/peers/spring-and-camel, with its classes archived by a run that is not timed. */
function java(base: string, main: string): OrderHandler {
  return async (_, env) => {
    const folder = await buildPeer('spring-and-camel', async (copy) => {
      await timeProcess(program('mvn', 'maven'), ['--batch-mode', '--quiet', '--file', copy, 'package']);
    });
    const path = ['target/totals.jar', 'target/dependency/*'].map((each) => join(folder, each)).join(delimiter);
    const run = (option: string): ReturnType<OrderHandler> =>
      // For a program with one thread, this collector is both faster and smaller than the default.
      timeProcess(
        program('java', 'default-jdk-headless'),
        ['-XX:+UseSerialGC', option, '-cp', path, `peer.${main}`],
        env,
      );
    const classes = join(base, `${main}.jsa`);
    if (!existsSync(classes)) await run(`-XX:ArchiveClassesAtExit=${classes}`);
    return run(`-XX:SharedArchiveFile=${classes}`);
  };
}
