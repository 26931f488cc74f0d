import { parseDuration } from '../../core/duration.ts';
import { parseIsoTime } from '../../core/iso-time.ts';
import { parseHttpDate } from '../retry-after.ts';

export type ReplyHeaders = Record<string, string | string[] | undefined>;

/** What a reply says of one of the provider's quotas. Times are in milliseconds. */
export interface Reading {
  name: string;
  limit: number | undefined;
  window: number | undefined;
  remaining: number | undefined;
  resetIn: number | undefined;
}

/** A member of a structured field (RFC 9651), such as `"day";q=1000;w=86400` or `limit=10`. */
interface Member {
  name: string;
  values: Map<string, string>;
}

/** A quota of a model's tokens is left out, because calls aren't counted in those. */
const REMAINING = /^((?:x-)?rate-?limit-)remaining(-(?!tokens).+)?$/;

/** A reset above the first is a time in seconds since 1970, and above the second in milliseconds. */
const EPOCH = { seconds: 1e9, milliseconds: 1e12 };

/** Reads the IETF's three generations of headers and the `X-RateLimit-*` family. `date` is the time since 1970. */
export function readingsOf(headers: ReplyHeaders, date: number): Reading[] {
  const names = Object.keys(headers).filter((name) => name.includes('limit'));
  // A reply from a cache tells of the quota as it once was.
  if (names.length === 0 || Number(headers.age) > 0) return [];
  const text = (name: string): string | undefined => headers[name]?.toString();
  const policies = membersOf(text('ratelimit-policy'));
  const states = membersOf(text('ratelimit'));
  const readings = namedReadings(policies, states);

  // Before policies had names, one was written as `100;w=60`, at first after the number in the limit's own header.
  function addUnnamed(
    name: string,
    limits: Member[],
    remaining: string | undefined,
    resetIn: number | undefined,
  ): void {
    const limit = numberOf(limits[0]?.name);
    const policy = [...limits, ...policies].find((each) => Number(each.name) === limit && each.values.has('w'));
    readings.push({ name, limit, window: secondsOf(policy?.values.get('w')), remaining: numberOf(remaining), resetIn });
  }

  const dictionary = new Map(states.flatMap(({ values }) => [...values]));
  if (dictionary.has('remaining'))
    addUnnamed('', membersOf(dictionary.get('limit')), dictionary.get('remaining'), secondsOf(dictionary.get('reset')));
  for (const name of names) {
    const [, prefix, suffix = ''] = REMAINING.exec(name) ?? [];
    if (!prefix) continue;
    const resetIn =
      secondsOf(text(`${prefix}reset-after`)) ?? resetOf(text(`${prefix}reset${suffix}`), text('date'), date);
    addUnnamed(
      name + (text(`${prefix}resource`) ?? ''),
      membersOf(text(`${prefix}limit${suffix}`)),
      text(name),
      resetIn,
    );
  }
  return readings.filter(
    ({ limit, window, remaining, resetIn }) => (limit && window) || (remaining !== undefined && resetIn !== undefined),
  );
}

function namedReadings(policies: Member[], states: Member[]): Reading[] {
  const named = [...policies, ...states].filter(({ values }) => values.has('q') || values.has('r'));
  return [...new Set(named.map(({ name }) => name))].flatMap((name) => {
    const values = new Map(named.filter((each) => each.name === name).flatMap((each) => [...each.values]));
    if (!/^"?requests?"?$/.test(values.get('qu') ?? 'requests')) return [];
    const window = secondsOf(values.get('w'));
    const resetIn = values.has('t') ? secondsOf(values.get('t')) : window;
    return { name, limit: numberOf(values.get('q')), window, remaining: numberOf(values.get('r')), resetIn };
  });
}

function membersOf(text = ''): Member[] {
  return (text.match(/(?:"(?:[^"\\]|\\.)*"|[^,"])+/g) ?? []).map((member) => {
    const parts = (member.match(/(?:"(?:[^"\\]|\\.)*"|[^;"])+/g) ?? []).map((part) => part.trim());
    const pairs = parts.map((part) => /^([a-z]+)=(.*)$/.exec(part)).filter((pair) => pair !== null);
    return { name: parts[0] ?? '', values: new Map(pairs.map(([, key, value]) => [key!, value!])) };
  });
}

function resetOf(text: string | undefined, sentAt: string | undefined, date: number): number | undefined {
  if (text === undefined) return undefined;
  // The provider's clock decides, but it tells only whole seconds. Ours fills in the rest if it agrees.
  const theirs = parseHttpDate(sentAt) ?? date;
  const now = date >= theirs && date < theirs + 2000 ? date : theirs;
  const number = numberOf(text);
  if (number !== undefined && number < EPOCH.seconds) return number * 1000;
  if (number !== undefined) return Math.max(0, number * (number < EPOCH.milliseconds ? 1000 : 1) - now);
  // A time with no zone is taken as UTC.
  const iso = parseIsoTime(text) ?? parseIsoTime(`${text}Z`);
  const until = iso ? iso.whole + Number(`0.${iso.fraction}`) * 1000 : parseHttpDate(text);
  return until === undefined ? parseDuration(text) : Math.max(0, until - now);
}

function numberOf(text: string | undefined): number | undefined {
  return /^\s*\d{1,15}(?:\.\d+)?\s*$/.test(text ?? '') ? Number(text) : undefined;
}

function secondsOf(text: string | undefined): number | undefined {
  const seconds = numberOf(text);
  return seconds === undefined ? undefined : seconds * 1000;
}
