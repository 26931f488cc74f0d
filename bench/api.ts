import { ok } from 'node:assert';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { usageOf } from '../scripts/stand-in-provider/counts.ts';
import type { ProviderOptions } from '../scripts/stand-in-provider/server.ts';
import { spawnProvider } from '../scripts/stand-in-provider/spawn.ts';
import { compete, type Contender } from './support/contest.ts';
import { timeDltProgram } from './support/dlt.ts';
import { describeUsage, writeIds } from './support/look-ups.ts';
import { type Finished, projectFile, timeFlow, timeNode } from './support/programs.ts';

const RATE = 50;

const LIMITED: ProviderOptions = { limit: { kind: 'sliding window', count: RATE }, longestReply: 200, retryAfter: 1 };

type Work = 'cursor' | 'offset' | 'look-ups';

type Ingest = (folder: string, env: Record<string, string>) => Promise<Finished>;

export async function benchApi(base: string): Promise<void> {
  const limited = `a sliding window of ${RATE}/s, replies of up to ${LIMITED.longestReply} ms`;
  await compete(base, {
    title: `500 look-ups, ${limited}`,
    count: 500,
    rounds: 1,
    contenders: contenders('look-ups', 500, LIMITED),
  });
  await compete(base, {
    title: `200 pages of 100 by offset, ${limited}`,
    count: 20_000,
    rounds: 1,
    contenders: contenders('offset', 20_000, LIMITED),
  });
  await compete(base, {
    title: '3,000 pages of 100 by cursor, with no limit, to JSON Lines',
    count: 300_000,
    rounds: 3,
    contenders: contenders('cursor', 300_000, {}),
    targets: [['Millrace', 2, 'dlt']],
  });
}

function contenders(work: Work, items: number, options: ProviderOptions): Record<string, Contender> {
  function checked(ingest: Ingest, outputs = (folder: string): string[] => [join(folder, 'items.jsonl')]): Contender {
    return async (folder) => {
      const INPUT = join(folder, 'ids.jsonl');
      if (work === 'look-ups') writeIds(INPUT, items);
      const provider = await spawnProvider({ ...options, items });
      try {
        const env = {
          WORK: work,
          API_URL: provider.url,
          INPUT,
          OUTPUT: join(folder, 'items.jsonl'),
          CONCURRENCY: '20',
        };
        const finished = await ingest(folder, options.limit ? { ...env, RATE: `${RATE}/s` } : env);
        checkIds(outputs(folder), items);
        if (!options.limit) return finished;
        const counts = await provider.counts();
        const usage = usageOf(counts, counts.accepted[0]!, counts.accepted.at(-1)! + 1000 / RATE, RATE);
        return { ...finished, note: describeUsage(usage) };
      } finally {
        provider.close();
      }
    };
  }

  const dltOutputs = (folder: string): string[] =>
    readdirSync(join(folder, 'api/items')).map((name) => join(folder, 'api/items', name));
  return {
    dlt: checked(
      (folder, env) =>
        timeDltProgram(folder, 'rest.py', [], {
          ...env,
          DESTINATION__FILESYSTEM__BUCKET_URL: folder,
          DATA_WRITER__DISABLE_COMPRESSION: 'true',
          EXTRACT__WORKERS: env.CONCURRENCY!,
          // With the default of 5, one look-up that is refused that often would end the load.
          RUNTIME__REQUEST_MAX_ATTEMPTS: '20',
        }),
      dltOutputs,
    ),
    'bottleneck loop': checked((_folder, env) => timeNode([projectFile('bench/peers/bottleneck.js')], env)),
    Millrace: checked((folder, env) => timeFlow(`bench/flows/${work === 'look-ups' ? work : 'pages'}.js`, folder, env)),
  };
}

function checkIds(paths: string[], count: number): void {
  const lines = paths.flatMap((path) => readFileSync(path, 'utf8').trimEnd().split('\n'));
  const ids = lines.map((line) => (JSON.parse(line) as { id: number }).id).toSorted((a, b) => a - b);
  ok(ids.length === count && ids.every((id, at) => id === at + 1), 'the output must have each item once');
}
