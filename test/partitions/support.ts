import { type Clock, loadJob, read, startJob, systemClock } from 'millrace';
import { capturedLog, deadLetters, listSink, run, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

const ownClock: Clock = { ...systemClock, setTimer: (...given) => systemClock.setTimer(...given) };

/** With a clock of the test's own, partitions stay on its thread, where they can share its variables. */
export const runHere = (build, options = {}) => run(build, { clock: ownClock, ...options });

/** A sink that keeps each partition's rows apart, by its id. */
export function sinkByPartition() {
  const sinks = new Map<string, ReturnType<typeof listSink>>();
  return {
    identity: 'a sink for each partition',
    inParallel: true,
    openWriter(context) {
      const id = context.partition?.id ?? '';
      if (!sinks.has(id)) sinks.set(id, listSink());
      return sinks.get(id)!.openWriter(context);
    },
    /** In the order of the ids. */
    rows: () =>
      Object.fromEntries(
        [...sinks].toSorted(([a], [b]) => Number(a) - Number(b)).map(([id, { rows }]) => [id, rows]),
      ) as Record<
        string,
        any[] // oxlint-disable-line typescript/no-explicit-any
      >,
  };
}

/** What a source gives with these partitions, or with none. */
export async function readIn(source, partitions) {
  const [sink, store] = [sinkByPartition(), await testStore()];
  const { error } = await runHere(() => read(source, { partitions, skip: { limit: 1000 } }).write(sink), { store });
  const letters = (await deadLetters(store)).map((letter) => `${letter.place}: ${letter.error.message}`).toSorted();
  const parts = Object.values(sink.rows());
  return {
    byId: sink.rows(),
    sizes: parts.map(({ length }) => length),
    rows: parts.flat(),
    letters,
    error: error?.message,
  };
}

const IMPORTS = `
import { appendFileSync, existsSync, writeFileSync } from 'node:fs';
import { isMainThread, threadId } from 'node:worker_threads';
import * as millrace from 'millrace';
import { api, csv, json, jsonl, sql } from 'millrace/channels';
const { eachOf, from, job, read, results, sequence, step } = millrace;
const at = (name) => new URL(name, import.meta.url).pathname.replaceAll('%7B', '{').replaceAll('%7D', '}');
const columns = { id: 'integer', account: 'text' };
`;

/** A folder with a flow module, whose job builds `flow`, and `in.csv` with that many rows. */
export function project(flow, rows = 100) {
  const files = folder();
  const lines = Array.from({ length: rows }, (_, index) => `${index + 1},A${index % 7}\n`);
  files.write('in.csv', `id,account\n${lines.join('')}`);
  let versions = 0;
  const moduleOf = (text) =>
    files.write(`flow-${++versions}.js`, `${IMPORTS}export default job({ name: 'test', build: () => ${text} });`);
  let module = moduleOf(flow);
  return {
    ...files,
    get module() {
      return module;
    },
    edit: (change) => void (module = moduleOf((flow = change(flow)))),
    async start(store, options = {}) {
      const { lines: logged, log } = capturedLog();
      return { logged, execution: startJob(await loadJob(module), { store, log, ...options }) };
    },
    async run(store, options = {}) {
      const { logged, execution } = await this.start(store, options);
      return { ...(await execution.finished), logged };
    },
  };
}
