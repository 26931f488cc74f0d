import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isPlainText, jsonOf, messageOfJson } from '../../../src/service/dashboard/dead-letters/message-text.ts';
import { paramsOfLines } from '../../../src/service/dashboard/jobs/param-fields.ts';
import { nameOf, withPast } from '../../../src/service/dashboard/live/flow-past.ts';
import { layOut } from '../../../src/service/dashboard/live/layout.ts';
import { KEPT_FOR, rateOf, seriesOf, withSample } from '../../../src/service/dashboard/live/samples.ts';
import { duration, rate } from '../../../src/service/dashboard/text/format.ts';
import { root } from '../../support/folder.ts';

test('a day of samples keeps only the last five minutes', () => {
  let samples: readonly { at: number; out: number }[] = [];
  for (let second = 0; second < 86_400; second++)
    samples = withSample(samples, { at: second * 1000, out: second * 50 }, KEPT_FOR);
  expect(samples).toHaveLength(301);
  expect(rateOf(samples, ({ out }) => out)).toBe(50);
});

test("a shard has a name and a past of its own, apart from its flow's", () => {
  const shown = [
    { at: 1, written: 100 },
    { at: 1, written: 7, shard: 'q#1' },
  ];
  expect(shown.map((flow) => nameOf(flow as never))).toEqual(['', 'shard q#1']);
  expect(withPast({ at: 2, written: 9, shard: 'q#1' } as never, shown as never).past).toEqual([shown[1]]);
});

test('no rate is taken, and no line is drawn, across a time in which nobody looked', () => {
  const samples = [
    { at: 0, out: 0 },
    { at: 1000, out: 10 },
    { at: 60_000, out: 9000 },
  ];
  expect(rateOf(samples, ({ out }) => out)).toBeUndefined();
  expect(seriesOf(samples).valuesOf(({ out }) => out)).toEqual([0, 10, null, 9000]);
});

test("a diagram's boxes never overlap, and each lies after the one that leads to it", () => {
  const parents = fc.array(fc.nat(), { maxLength: 12 });
  fc.assert(
    fc.property(parents, fc.constantFrom(320, 1200), (picks, room) => {
      const ids = ['constructor', ...picks.map((_, index) => `stage-${index}`)];
      const edges = picks.map((pick, index) => ({
        from: ids[pick % (index + 1)],
        to: ids[index + 1],
        ...(pick % 3 === 0 && { label: 'branch' }),
      }));
      const { boxes, isUpright } = layOut({ ids, edges, height: 92 }, room);
      const isLeftOf = (a, b) => a.left + a.width <= b.left;
      const isAbove = (a, b) => a.top + a.height <= b.top;
      for (const { from, to } of edges)
        expect((isUpright ? isAbove : isLeftOf)(boxes.get(from), boxes.get(to))).toBe(true);
      const all = [...boxes.values()];
      for (const [index, a] of all.entries())
        for (const b of all.slice(index + 1))
          expect(isLeftOf(a, b) || isLeftOf(b, a) || isAbove(a, b) || isAbove(b, a)).toBe(true);
    }),
    { seed: 8, numRuns: 40 },
  );
});

test('a message that is saved as it was shown is unchanged', () => {
  fc.assert(
    fc.property(fc.json(), (text) => {
      const message = JSON.parse(text);
      expect(JSON.stringify(messageOfJson(jsonOf(message)))).toBe(JSON.stringify(message));
    }),
    { seed: 8 },
  );
  expect([isPlainText('a,b\n'), isPlainText('a,b\r\n')]).toEqual([true, false]);
});

test('a correction that would lose digits or a field is refused', () => {
  expect(() => messageOfJson('{ "id": 12345678901234567891 }')).toThrow('12345678901234567891 would be rounded');
  expect(() => messageOfJson('{ "id": 1,\n"id": 2 }')).toThrow("Duplicate key 'id' encountered in line 2");
});

test('parameters are read from lines as people type them', () => {
  expect(paramsOfLines(' file = a=b.csv \r\n\nday=\n')).toEqual({ file: 'a=b.csv', day: '' });
  expect(() => paramsOfLines('a=1\nb')).toThrow('Line 2 of the parameters is not name=value');
  expect(() => paramsOfLines('a=1\na=2')).toThrow('gives a again');
});

test('durations and rates are short', () => {
  expect([0, 999.6, 9960, 59_600, 3_660_000, 90_000_000].map((ms) => duration(ms))).toEqual([
    '0 ms',
    '1.0 s',
    '10 s',
    '1 min',
    '1 h 1 min',
    '1 d 1 h',
  ]);
  expect([0, 0.25, 49.6, 1234, 2_500_000].map(rate)).toEqual(['0/s', '0.25/s', '50/s', '1.23K/s', '2.5M/s']);
});

test('the package has the licences of what the dashboard bundles', () => {
  const lines = readFileSync(join(root, 'dist/THIRD-PARTY-LICENCES.txt'), 'utf8').split('\n');
  expect(lines).toEqual(expect.arrayContaining(['preact', 'uplot', '@dagrejs/dagre', '@dagrejs/graphlib']));
});
