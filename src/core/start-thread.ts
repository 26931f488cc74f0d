import { Worker } from 'node:worker_threads';
import { messageOf } from './errors.ts';

/** Starts one of the package's files on a thread that runs users' code. `exited` gives the cause of its end. */
export function startThread(file: string, workerData: unknown): { worker: Worker; exited: Promise<string> } {
  let failure: string | undefined;
  const worker = new Worker(new URL(file, import.meta.url), { workerData, stdout: true });
  worker.on('error', (error) => (failure = messageOf(error)));
  // The console may have been led away from stdout, to keep that for a summary.
  worker.stdout.on('data', (text: Buffer) => console.log('%s', String(text).replace(/\n$/, '')));
  const exited = new Promise<string>((resolve) =>
    worker.once('exit', (code) => resolve(failure ?? `it exited with code ${code}`)),
  );
  return { worker, exited };
}
