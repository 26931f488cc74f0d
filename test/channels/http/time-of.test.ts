import { expect, test } from 'vitest';
import { timeOf } from '../../../channels/http/pages/time-of.ts';

test("a day past its month's end is no time", () => {
  const times = ['2024-02-29', '2026-02-29', '2026-02-31T10:00:00Z', '2026-01-31 10:00'].map(timeOf);
  expect(times).toEqual([Date.UTC(2024, 1, 29), undefined, undefined, Date.UTC(2026, 0, 31, 10)]);
});
