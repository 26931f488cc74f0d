import { keepSecret, loadJob, startJob } from 'millrace';
import { expect, test, vi } from 'vitest';
import { capturedLog, deadLetters, testStore } from '../support/flows.ts';
import { folder } from '../support/folder.ts';

/** The error of the one dead letter that a flow makes. */
async function storedError(flow: string, params = {}) {
  const text = `import { isMainThread } from 'node:worker_threads';
    import { env, from, job, read, results } from 'millrace';
    const params = { '~standard': { version: 1, vendor: 'test', validate: ({ token, pin }) => ({ value: { token, pin } }) } };
    const skip = { limit: 1 };
    const deny = (secret) => { throw new Error((isMainThread ? 'here ' : 'denied ') + secret); };
    export default job({ name: 'test', params, build: ({ params }) => ${flow}.write(results('out')) });`;
  const store = await testStore();
  await startJob(await loadJob(folder().write('flow.js', text)), { store, params, log: capturedLog().log }).finished;
  return (await deadLetters(store)).map(({ error }) => [error.message, error.stack?.split('\n')[0]]).flat();
}

test("a partition's thread masks the secrets that only its process was told", async () => {
  keepSecret('kept-by-the-program');
  const flow = `read(from([1]), { skip, partitions: { hash: String, count: 1 } })
    .transform(() => deny(params.token + ' ' + params.pin))`;
  expect(await storedError(flow, { token: 'a-secret-parameter', pin: 'kept-by-the-program' })).toEqual([
    'denied *** ***',
    'Error: denied *** ***',
  ]);
});

test("a stage's thread masks a secret that only it has read", async () => {
  vi.stubEnv('LATE_TOKEN', 'read-on-the-thread');
  const flow = `read(from([1]), { skip }).transform(() => deny(env('LATE_TOKEN')), { threads: 1 })`;
  expect(await storedError(flow)).toEqual(['denied ***', 'Error: denied ***']);
});
