import assert from 'node:assert/strict';
import { maxHeaderSize } from 'node:http';
import fc from 'fast-check';
import { nextLinkOf } from '../../../channels/http/pages/link-header.ts';
import { readingsOf } from '../../../src/throttle/feedback/readings.ts';
import { parseRetryAfter } from '../../../src/throttle/retry-after.ts';
import { between, type Target } from '../target.ts';

const NOW = Date.UTC(2027, 0, 4, 12);
const DAYS = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];

/** The three forms of RFC 9110, 5.6.7. */
function httpDates(time: number) {
  const date = new Date(time);
  const [weekday, day, month, year, clock] = date.toUTCString().split(/,? /) as [string, string, ...string[]];
  return [
    date.toUTCString(),
    `${DAYS[date.getUTCDay()]}, ${day}-${month}-${year!.slice(2)} ${clock} GMT`,
    `${weekday} ${month} ${day.replace(/^0/, ' ')} ${clock} ${year}`,
  ];
}

const waits = (spell: (seconds: number) => string[]) =>
  between(0, 1e7).chain((seconds) => fc.constantFrom(...spell(seconds)).map((text) => [text, seconds * 1000] as const));

export const retryAfter: Target = {
  parse: (text) => parseRetryAfter(text, undefined, NOW),
  valid: waits((seconds) => [`${seconds}`, ...httpDates(NOW + seconds * 1000)]),
  pieces: ['0', '1', '31', '.', ':', ' ', ',', '-', 'Mon', 'Feb', 'GMT', 'soon', '2027', 'e'],
  check(text, wait) {
    if (!/[a-z]/i.test(text)) return assert.equal(wait, Number(text) * 1000);
    assert.match(text, /\d\d:\d\d:\d\d/, `it was read as ${wait}`);
    if (wait > 0) assert.ok(text.includes(new Date(NOW + wait).toISOString().slice(11, 19)));
  },
  longest: maxHeaderSize,
};

const isoTimes = (time: number) => [new Date(time).toISOString(), new Date(time).toISOString().slice(0, 19)];

export const rateLimitReset: Target = {
  parse: (text) => readingsOf({ 'x-ratelimit-remaining': '5', 'x-ratelimit-reset': text }, NOW)[0]?.resetIn,
  valid: waits((seconds) => [
    ...[seconds, NOW / 1000 + seconds, NOW + seconds * 1000].map(String),
    `${Math.floor(seconds / 60)}m${seconds % 60}s`,
    ...[httpDates, isoTimes].flatMap((spell) => spell(NOW + seconds * 1000)),
  ]),
  pieces: [...retryAfter.pieces, 'm', 's', 'ms', 'T', 'Z'],
  check: (_text, wait) => assert.ok(wait >= 0 && Number.isFinite(wait)),
  longest: maxHeaderSize,
};

const quoted = fc.string({ unit: fc.constantFrom(...Array.from('a,;="\\ <>')) }).map((text) => JSON.stringify(text));

export const rateLimitFields: Target = {
  parse(text) {
    const [policy, state] = text.split('|');
    return readingsOf({ 'ratelimit-policy': policy, ratelimit: state }, NOW);
  },
  valid: fc
    .uniqueArray(fc.tuple(quoted, between(1, 1e6), between(1, 1e5), fc.nat(), fc.nat(), fc.constantFrom('', ' ')), {
      selector: ([name]) => name,
      maxLength: 3,
    })
    .map((quotas) => [
      [
        quotas.map(([name, q, w, , , gap]) => `${name};${gap}q=${q};w=${w}`).join(', '),
        quotas.map(([name, , , r, t, gap]) => `${name};r=${r};${gap}t=${t}`).join(','),
      ].join('|'),
      quotas.map(([name, limit, w, remaining, t]) => ({ name, limit, window: w * 1000, remaining, resetIn: t * 1000 })),
    ]),
  pieces: ['"', '\\', ',', ';', '=', ' ', '|', 'a', '1', ';q=1', ';r=', ';w=0', 'limit=', 'remaining=1', 'reset=', '-'],
  check(_text, readings) {
    for (const { name: _, ...numbers } of readings)
      assert.ok(Object.values<number | undefined>(numbers).every((each = 0) => each >= 0 && Number.isFinite(each)));
  },
  longest: maxHeaderSize,
};

const RELATIONS = { next: true, '"next"': true, '"last NEXT"': true, prev: false, '"next-archive"': false };

export const link: Target = {
  parse: nextLinkOf,
  valid: fc
    .array(fc.tuple(fc.webUrl({ withQueryParameters: true }), quoted, fc.constantFrom(...Object.keys(RELATIONS))), {
      maxLength: 3,
    })
    .map((links) => [
      links.map(([url, title, relation]) => `<${url}>; title=${title}; rel=${relation}`).join(', '),
      links.find(([, , relation]) => RELATIONS[relation])?.[0],
    ]),
  pieces: ['<', '>', ';', ',', '"', '\\', ' ', '=', 'rel', 'next', '; rel=next', '<a>'],
  check: (text, url) => assert.ok(text.includes(url) && /next/i.test(text)),
  longest: maxHeaderSize,
};
