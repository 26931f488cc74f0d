// `npm run torture`: see docs/testing.md.
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { ServerKind } from '../servers/recipes.ts';
import { Server } from '../servers/server.ts';
import { BREAKS } from './bundle.ts';
import { type Choice, describeCase, EVERYTHING, isServer } from './cases.ts';
import type { Report } from './run-case.ts';
import { SharedServers } from './servers.ts';
import { isEnough, killsIn, torture } from './torture.ts';

type BreakName = keyof typeof BREAKS;

interface Options extends Choice {
  seed: number;
  kills: number;
  parallel: number;
  case?: number;
  break?: BreakName[] | true;
}

function count(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const program = new Command('npm run torture --')
  .option('--seed <n>', 'decides the cases', count, randomInt(1e9))
  .option('--kills <n>', 'how many must land while work is in flight', count, 1000)
  .option('--parallel <n>', 'how many cases run at once', count, 6)
  .option('--case <n>', "runs only this case, and prints its processes' logs", count)
  .addOption(
    new Option('--break [names...]', 'checks that these breaks, or all, are caught').choices(Object.keys(BREAKS)),
  );
for (const [name, all] of Object.entries(EVERYTHING))
  program.addOption(new Option(`--${name} <names...>`, 'uses only these').choices(all).default(all, 'all'));
const options = program.parse().opts<Options>();
const { seed, kills, parallel } = options;

async function withServers<T>({ stores, sinks }: Choice, use: (servers: SharedServers) => Promise<T>): Promise<T> {
  const started: Partial<Record<ServerKind, Server>> = {};
  try {
    for (const kind of new Set([...stores, ...sinks].filter(isServer))) started[kind] = await Server.start(kind);
    return await use(new SharedServers(started));
  } finally {
    for (const server of Object.values(started)) await server.remove();
  }
}

function printCase({ case: subject, kills: landed, faults, problems, lives }: Report): void {
  if (options.case !== undefined)
    for (const [index, { calls, log }] of lives.entries())
      console.log(`process ${index + 1}, with ${calls.length} calls:\n${log}`);
  const verdict = problems.length > 0 ? 'FAILED' : 'ok';
  console.log(`${verdict} ${describeCase(subject)} (${[`${landed} kills`, ...faults].join(', ')})`);
  for (const problem of problems) console.log(`  ${problem}`);
  if (problems.length === 0) return;
  const narrowed = (Object.keys(EVERYTHING) as (keyof Choice)[])
    .filter((name) => program.getOptionValueSource(name) === 'cli')
    .map((name) => ` --${name} ${options[name].join(' ')}`);
  console.log(`  To replay it: npm run torture -- --seed ${seed} --case ${subject.number}${narrowed.join('')}`);
}

function printCounts(reports: Report[]): void {
  const idle = reports.reduce((sum, { idleKills }) => sum + idleKills, 0);
  console.log(`\n${killsIn(reports)} kills with work in flight, and ${idle} others, in ${reports.length} cases`);
  for (const kind of ['store', 'sink', 'shape'] as const) {
    const killsOf = (name: string): number => killsIn(reports.filter((report) => report.case[kind] === name));
    console.log(`  by ${kind}: ${options[`${kind}s`].map((name) => `${name} ${killsOf(name)}`).join(', ')}`);
  }
  const bites = (fault: string): number => reports.filter(({ faults }) => faults.some((each) => each === fault)).length;
  console.log(`  other faults that bit: ${options.faults.map((fault) => `${fault} ${bites(fault)}`).join(', ')}`);
}

async function holds(): Promise<boolean> {
  const run = { seed, kills, parallel, choice: options, only: options.case, onCase: printCase };
  const reports = await withServers(options, (servers) => torture({ ...run, servers }));
  printCounts(reports);
  const failed = reports.filter(({ problems }) => problems.length > 0).length;
  const isShort = options.case === undefined && !isEnough(reports, run);
  if (failed > 0) console.log(`${failed} of the cases FAILED`);
  else console.log(isShort ? 'FAILED: too few faults landed' : 'Nothing was lost or doubled');
  return failed === 0 && !isShort;
}

async function catches(names: BreakName[]): Promise<boolean> {
  let isEachCaught = true;
  for (const name of names) {
    const { what, edits, choice } = BREAKS[name];
    const reports = await withServers(choice, (servers) => torture({ seed, kills, parallel, choice, servers, edits }));
    const [problem] = reports.flatMap(({ problems }) => problems);
    console.log(`${problem ? 'caught' : 'MISSED'} ${name}: ${what}\n  ${problem ?? `in ${killsIn(reports)} kills`}`);
    isEachCaught &&= problem !== undefined;
  }
  return isEachCaught;
}

for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
console.log(`Seed ${seed}. To replay a case: npm run torture -- --seed ${seed} --case N`);
const breaks = options.break === true ? (Object.keys(BREAKS) as BreakName[]) : options.break;
process.exitCode = (await (breaks ? catches(breaks) : holds())) ? 0 : 1;
