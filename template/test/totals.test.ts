import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testCrashes, testJob } from 'millrace/testing';
import totals from '../flows/totals.ts';

await test('the sample file gives one total for each customer', async () => {
  const { output, deadLetters } = await testJob(totals);
  assert.deepEqual(output, [
    { customer: 'North Mill', orders: 2, cents: 15_500 },
    { customer: 'Weir Bakery', orders: 2, cents: 5750 },
  ]);
  assert.deepEqual(deadLetters, []);
});

await test('each paid order counts once, wherever the job crashes', async () => {
  const input = [
    { customer: 'A', cents: 100, paid: true },
    { customer: 'A', cents: 20, paid: false },
    { customer: 'A', cents: 3, paid: true },
  ];
  const { output } = await testCrashes(totals, { input });
  assert.deepEqual(output, [{ customer: 'A', orders: 2, cents: 103 }]);
});
