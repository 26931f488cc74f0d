// Loaded into the service, to note what only the process itself can know.
import { readdirSync, renameSync, writeFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

function note() {
  const { rss } = process.memoryUsage();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  const { user, system } = process.cpuUsage();
  const figures = {
    rss: rss / 1e6,
    heap: (heapUsed + external) / 1e6,
    handles: process.getActiveResourcesInfo().length,
    descriptors: readdirSync('/proc/self/fd').length,
    cpuSeconds: (user + system) / 1e6,
  };
  writeFileSync(`${process.env.PROBE_FILE}.new`, JSON.stringify(figures));
  renameSync(`${process.env.PROBE_FILE}.new`, process.env.PROBE_FILE);
}

if (isMainThread) {
  note();
  setInterval(note, 15_000).unref();
}
