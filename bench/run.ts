// `npm run bench [-- NAME…]`: runs contenders in turn on new input, checks their output, and prints medians and ratios.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { benchApi } from './api.ts';
import { benchBadRows } from './bad-rows.ts';
import { benchCommands } from './commands.ts';
import { benchDashboard } from './dashboard.ts';
import { benchDayEnd } from './day-end.ts';
import { benchDeadLetters } from './dead-letters.ts';
import { benchExport } from './export.ts';
import { benchFanOut, benchSharedQueue } from './fan-out.ts';
import { benchFinding } from './finding.ts';
import { benchFormats } from './formats.ts';
import { benchHttpApi } from './http-api.ts';
import { benchLatency } from './latency.ts';
import { benchLimits } from './limits.ts';
import { benchLoad, benchMemory, benchSmallSqlite } from './load.ts';
import { benchMongo } from './mongo-load.ts';
import { benchPartitions } from './partitions.ts';
import { benchPatterns } from './patterns.ts';
import { benchQueue } from './queue.ts';
import { benchQuota } from './quota.ts';
import { benchRabbitmq } from './rabbitmq.ts';
import { benchMariadb, benchPostgres, benchSmallPostgres } from './server-load.ts';
import { benchService } from './service.ts';
import { benchShapes } from './shapes.ts';
import { benchSmallJobs } from './small-jobs.ts';
import { benchSoak } from './soak.ts';
import { benchMatch, benchSort } from './sort.ts';
import { benchState } from './state.ts';
import { benchStores } from './stores.ts';
import { MissingProgram } from './support/programs.ts';
import { benchThreads } from './threads.ts';
import { benchWatching } from './watching.ts';
import { benchWebhooks } from './webhooks.ts';
import { benchWorkers } from './workers.ts';

const BENCHMARKS: Record<string, (folder: string) => Promise<void>> = {
  load: benchLoad,
  postgres: benchPostgres,
  mariadb: benchMariadb,
  mongodb: benchMongo,
  export: benchExport,
  async small(folder) {
    await benchSmallSqlite(folder);
    await benchSmallPostgres(folder);
  },
  formats: benchFormats,
  memory: benchMemory,
  queue: benchQueue,
  rabbitmq: benchRabbitmq,
  'fan-out': benchFanOut,
  'shared-queue': benchSharedQueue,
  state: benchState,
  stores: benchStores,
  shapes: benchShapes,
  latency: benchLatency,
  commands: benchCommands,
  patterns: benchPatterns,
  threads: benchThreads,
  sort: benchSort,
  match: benchMatch,
  quota: benchQuota,
  limits: benchLimits,
  finding: benchFinding,
  api: benchApi,
  'bad-rows': benchBadRows,
  'dead-letters': benchDeadLetters,
  'small-jobs': benchSmallJobs,
  partitions: benchPartitions,
  'day-end': benchDayEnd,
  service: benchService,
  workers: benchWorkers,
  watching: benchWatching,
  webhooks: benchWebhooks,
  'http-api': benchHttpApi,
  dashboard: benchDashboard,
  soak: benchSoak,
};

// The soak takes half an hour, so it runs only by name.
const names =
  process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS).filter((name) => name !== 'soak');
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown !== undefined) {
  console.error(`There is no benchmark '${unknown}'. There are ${Object.keys(BENCHMARKS).join(', ')}.`);
  process.exit(2);
}

console.log(
  `${cpus().length} cores of ${cpus()[0]?.model}, ${process.platform} ${process.arch}, Node ${process.version}`,
);
const base = mkdtempSync(join(tmpdir(), 'millrace-bench-'));
try {
  for (const name of names) {
    const folder = join(base, name);
    mkdirSync(folder, { recursive: true });
    await BENCHMARKS[name]!(folder).catch((error: unknown) => {
      if (!(error instanceof MissingProgram)) throw error;
      console.error(`\n${name} was not run: ${error.message}`);
      process.exitCode = 1;
    });
    rmSync(folder, { recursive: true });
  }
} finally {
  rmSync(base, { recursive: true, force: true });
}
