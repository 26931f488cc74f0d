import assert from 'node:assert/strict';
import fc from 'fast-check';
import { fileOptions } from '../../../channels/files/file-options.ts';
import { parseDuration } from '../../../src/core/duration.ts';
import { cronOption, cronTimes } from '../../../src/jobs/schedule/recurrence.ts';
import { parseRate } from '../../../src/throttle/rate.ts';
import { between, padded, type Target } from '../target.ts';

const UNITS = { ms: 1, s: 1000, sec: 1000, m: 60_000, min: 60_000, h: 3_600_000, hours: 3_600_000, d: 86_400_000 };
const NUMERALS = ['0', '1', '5', '10', '.', '.5', '1e3', '-', ' '];

/** Such as `1.25`, with its value in hundredths. */
const amount = between(1, 50_000).map(
  (n) => [n % 100 ? `${Math.floor(n / 100)}.${padded(n % 100)}` : `${n / 100}`, n] as const,
);

const term = fc
  .tuple(amount, fc.constantFrom('', ' '), fc.constantFrom(...Object.entries(UNITS)))
  .map(([[text, hundredths], gap, [unit, length]]) => [text + gap + unit, hundredths * length] as const);

const durations = fc
  .array(term, { minLength: 1, maxLength: 3 })
  .map(
    (terms) => [terms.map(([text]) => text).join(''), terms.reduce((sum, [, each]) => sum + each, 0) / 100] as const,
  );

export const duration: Target = {
  parse: parseDuration,
  valid: durations,
  pieces: [...NUMERALS, ...Object.keys(UNITS)],
  check(text, length) {
    const parts = text.replaceAll(/\s/g, '').split(/([a-z]+)/);
    let sum = 0;
    for (let at = 0; at < parts.length - 1; at += 2) {
      const unit = parts[at + 1]!;
      sum += Number(parts[at] || NaN) * (/^m(?:s|illi)/.test(unit) ? 1 : UNITS[unit[0]!]);
    }
    assert.ok(parts.at(-1) === '' && Math.abs(sum - length) < 0.01);
  },
};

export const rate: Target = {
  parse: parseRate,
  valid: fc
    .tuple(between(1, 1e6), fc.oneof(durations, fc.constantFrom(...Object.entries(UNITS))))
    .map(([count, [per, window]]) => [`${count}/${per}`, { count, window }]),
  pieces: [...duration.pieces, '/'],
  check(text, { count, window }) {
    const [left, right] = text.split('/').map((side) => side.trim()) as [string, string];
    assert.equal(count, Number(left));
    duration.check(/^[a-z]/.test(right) ? `1${right}` : right, window);
  },
};

const SIZES = { B: 1, kB: 1e3, MB: 1e6, GB: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

export const size: Target = {
  parse: (text) => fileOptions.roll({ size: text }, 'roll')!.size,
  valid: fc
    .tuple(amount, fc.constantFrom(...Object.entries(SIZES)))
    .map(([[text, hundredths], [unit, bytes]]) => [text + unit, Math.floor((hundredths * bytes) / 100) || undefined]),
  pieces: [...NUMERALS, ...Object.keys(SIZES), 'i', 'k'],
  check: (text, bytes) => assert.ok(Number.isSafeInteger(bytes) && bytes >= Math.floor(parseFloat(text))),
};

const NOW = Date.UTC(2027, 1, 27, 23, 58);
const all = (from, to, step = 1) => Array.from({ length: (to - from) / step + 1 }, (_, index) => from + index * step);

function field(first: number, last: number) {
  const each = between(first, last);
  const range = fc.tuple(each, each).map((ends) => ends.toSorted((a, b) => a - b) as [number, number]);
  return fc.oneof(
    fc.constant({ text: '*', values: all(first, last) }),
    fc.uniqueArray(each, { minLength: 1, maxLength: 3 }).map((values) => ({ text: values.join(), values })),
    range.map(([from, to]) => ({ text: `${from}-${to}`, values: all(from, to) })),
    fc
      .tuple(range, between(1, 5))
      .map(([[from, to], by]) => ({ text: `${from}-${to}/${by}`, values: all(from, to, by) })),
  );
}

/** Looks at each day of the next years in turn. */
function firstMatch([minutes, hours, days, months, weekdays]) {
  const times = hours.values.flatMap((hour) => minutes.values.map((minute) => (hour * 60 + minute) * 60_000));
  times.sort((a, b) => a - b);
  for (let day = 27; day < 3000; day++) {
    const date = new Date(Date.UTC(2027, 1, day));
    const fits = [days.values.includes(date.getUTCDate()), weekdays.values.includes(date.getUTCDay())];
    const isOn = days.text === '*' || weekdays.text === '*' ? fits.every(Boolean) : fits.some(Boolean);
    if (!isOn || !months.values.includes(date.getUTCMonth() + 1)) continue;
    const time = times.find((each) => date.getTime() + each > NOW);
    if (time !== undefined) return date.getTime() + time;
  }
  return undefined;
}

export const cron: Target = {
  parse: (text) => cronTimes(cronOption(text, 'cron'), 'UTC')(NOW),
  valid: fc
    .tuple(field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 6))
    .map((fields) => [fields.map(({ text }) => text).join(' '), firstMatch(fields)]),
  pieces: ['*', ' ', '* ', '/', ',', '-', '0', '2', '31', '60', 'L', 'W', '#', '+', '?', 'MON', 'FEB', '@daily', ':'],
  check: (_text, time) => assert.ok(time > NOW && time % 1000 === 0),
};
