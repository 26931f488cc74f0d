import { job, read, results } from 'millrace';
import { jsonl } from 'millrace/channels';
import { testCrashes } from 'millrace/testing';
import { expect, test } from 'vitest';

const jobOf = (shape) => job({ name: 'test', build: () => shape(read(jsonl('in.jsonl'))).write(results('out')) });

test('a sound job gives the same after a crash at each step', async () => {
  const sound = jobOf((flow) =>
    flow
      .split((list) => list)
      .queue('parts')
      .delay('1d')
      .aggregate(),
  );
  const { steps, output } = await testCrashes<{ parts: number[] }>(sound, { input: [[1, 2], [3], [4, 5]] });
  expect(output.map(({ parts }) => parts)).toEqual([[1, 2], [3], [4, 5]]);
  expect(steps).toBeGreaterThan(12);
});

test('state that is kept in a variable is found out', async () => {
  const forgetful = jobOf((flow) => {
    const seen = new Set();
    return flow.filter((n) => !seen.has(n) && seen.add(n));
  });
  await expect(testCrashes(forgetful, { input: [1, 2, 1, 3] })).rejects.toThrow(
    /^after a crash at step \d+, the output to the results 'out' differs from the unbroken run's: 1 repeated: 1$/,
  );
});

test('a call that is not safe to repeat is found out', async () => {
  let charged = new Set();
  const charging = (isSafe) =>
    jobOf((flow) => flow.transform((n) => (charged.has(n) && !isSafe ? 'declined' : charged.add(n) && 'paid')));
  const options = { input: [1, 2, 3], beforeEach: () => (charged = new Set()) };
  await expect(testCrashes(charging(false), options)).rejects.toThrow(/missing.*'paid'; .*unexpected.*'declined'/);
  expect((await testCrashes(charging(true), options)).output).toEqual(['paid', 'paid', 'paid']);
});

test('what differs from run to run can be left out of the comparison', async () => {
  const random = jobOf((flow) => flow.transform((n) => ({ n, salt: Math.random() })));
  await expect(testCrashes(random, { input: [1] })).rejects.toThrow('differs');
  expect((await testCrashes(random, { input: [1], compare: ({ n }) => n })).output).toMatchObject([{ n: 1 }]);
});
