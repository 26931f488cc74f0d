import { isChosen } from './support/contest.ts';
import { projectFile, timeNode } from './support/programs.ts';
import { withEachStore } from './support/stores.ts';

const COUNT = process.env.BENCH_COUNT || '200';
const TARGET = 10;

const WAYS = { iterable: 'an async iterable', sender: 'a send to a shared queue', webhook: 'a webhook' };

export async function benchLatency(base: string): Promise<void> {
  console.log(`\n${COUNT} single messages through an idle flow with a queue, until each one's result has committed`);
  await withEachStore(base, async (store, MILLRACE_STORE) => {
    for (const [WAY, way] of Object.entries(WAYS)) {
      const name = `${store}, ${way}`;
      if (!isChosen(name)) continue;
      const { stdout } = await timeNode([projectFile('bench/flows/latency.js')], { WAY, COUNT, MILLRACE_STORE });
      const times = (JSON.parse(stdout) as number[]).toSorted((a, b) => a - b);
      const [median, high, most] = [0.5, 0.99, 1].map((share) => times[Math.ceil(times.length * share) - 1]!);
      const figures = `median ${median!.toFixed(1)} ms, 99th percentile ${high!.toFixed(1)} ms, at most ${most!.toFixed(1)} ms`;
      console.log(`  ${name.padEnd(40)}${figures} (target ${TARGET} ms${high! < TARGET ? '' : ', missed'})`);
    }
  });
}
