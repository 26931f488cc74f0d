import { ok } from 'node:assert';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { buildPeer } from './support/build-peer.ts';
import { compete, type Contender } from './support/contest.ts';
import type { OrderHandler } from './support/orders.ts';
import { program, projectFile, timeFlow, timeNode, timeProcess } from './support/programs.ts';

const COUNT = 1e6;

/** Splits each order into its lines, filters and prices them, and adds them up. Only Millrace could resume. */
export async function benchPatterns(base: string): Promise<void> {
  const contender = writeOrdersWithLines(base);
  await compete(base, {
    title: 'Split, filter, transform and aggregate a million orders of 1 to 5 lines',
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

const upTo = (most: number): number => Math.floor(Math.random() * (most + 1));

/** Returns a maker of contenders, whose output must have each order's total, in order. */
function writeOrdersWithLines(base: string): (handle: OrderHandler) => Contender {
  const INPUT = join(base, 'orders.jsonl');
  const totals: string[] = [];
  const orders = Array.from({ length: COUNT }, (_, id) => {
    const lines = Array.from({ length: 1 + upTo(4) }, () => ({
      sku: `S${upTo(99_999)}`,
      quantity: upTo(4),
      cents: upTo(9999),
    }));
    totals.push(JSON.stringify({ id, cents: lines.reduce((sum, line) => sum + line.quantity * line.cents, 0) }));
    return `${JSON.stringify({ id, customer: `C${upTo(999_999)}`, lines })}\n`;
  });
  writeFileSync(INPUT, orders.join(''));
  const expected = totals.join('\n');

  return (handle) => async (folder) => {
    const OUTPUT = join(folder, 'totals.jsonl');
    const finished = await handle(folder, { INPUT, OUTPUT });
    ok(readFileSync(OUTPUT, 'utf8').trimEnd() === expected, "the output must have each order's total");
    return finished;
  };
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
