// Each pattern twice: as a stage of a real flow, and as a plain function over a list.
import { chunkOperator, lookup, read, results, sharedQueue } from 'millrace';
import { z } from 'zod';
import { listSink, listSource, range } from './flows.ts';
import { joinModel, matchModel } from './ordered-models.ts';

/** Ids are unique at each point of a flow. */
export interface Message {
  id: string;
  n: number;
}

/** A pattern's name, a number that varies its options, and the steps of its branch, group or other input. */
export interface Step {
  pattern: string;
  k: number;
  inner: Step[];
}

/** A split that an aggregate will close. */
interface Group {
  original: Item;
  hasFailed: boolean;
}

interface Item {
  value: Message;
  group?: Group | undefined;
}

/** The messages at one point of the model. */
interface Stream {
  items: Item[];
  /** Whether the real flow must have them in this order too. */
  isOrdered: boolean;
  isInGroup: boolean;
}

type Flow = ReturnType<typeof JSON.parse>;
type Stage = (flow: Flow) => Flow;
type Pattern = (model: FlowModel, stream: Stream, step: Step) => Stage;

export interface Expected {
  name: string;
  kind: 'list' | 'results' | 'queue';
  rows: unknown[];
  values: Message[];
  isOrdered: boolean;
}

const SKIP = { limit: 1e6 };

export class FlowModel {
  readonly sinks: Expected[] = [];
  readonly used = new Set<string>();
  readonly isPolling: boolean;
  deadLetters = 0;
  #names = 0;

  constructor(isPolling: boolean) {
    this.isPolling = isPolling;
  }

  name() {
    return `n${++this.#names}`;
  }

  /** Runs the steps over the stream, and returns what adds them to a real flow. */
  through(stream: Stream, steps: Step[]): Stage {
    const stages = steps.flatMap((step) => {
      if (step.pattern in WHOLE_INPUT && (stream.isInGroup || this.isPolling)) return [];
      const settles = !stream.isOrdered && ORDER_MATTERS.has(step.pattern);
      if (settles && (stream.isInGroup || this.isPolling)) return [];
      this.used.add(step.pattern);
      return [...(settles ? [sortById(stream)] : []), PATTERNS[step.pattern]!(this, stream, step)];
    });
    return (flow) => stages.reduce((before, stage) => stage(before), flow);
  }

  /** The same, for a flow or a branch that ends in a sink. No aggregate waits for what it drops. */
  ending({ items, isOrdered }: Pick<Stream, 'items' | 'isOrdered'>, { inner, k }: Omit<Step, 'pattern'>): Stage {
    const stream = { items: items.map(({ value }) => ({ value })), isOrdered, isInGroup: false };
    const stage = this.through(stream, inner);
    const list = listSink();
    const [name, kind] = [this.name(), (['list', 'results', 'list', 'queue'] as const)[k % 4]!];
    this.sinks.push({ name, kind, rows: list.rows, values: valuesOf(stream), isOrdered: stream.isOrdered });
    const sinks = {
      list: () => ({ ...list, identity: name }),
      results,
      queue: (id) => sharedQueue(id, { capacity: 1e6 }),
    };
    return (flow) => stage(flow).write(sinks[kind](name));
  }

  /** A second input, with steps of its own. */
  other({ inner, k }: Step) {
    const name = this.name();
    const input = messages(name, k % 7);
    const stream = streamOf(input);
    const stage = this.through(stream, inner);
    const source = () => ({ ...listSource(input), identity: name });
    return { stream, flow: () => stage(read(source(), { chunk: 1 + (k % 3), skip: SKIP })) };
  }

  fail({ group }: Item) {
    if (group) group.hasFailed = true;
    else this.deadLetters++;
  }
}

export const messages = (prefix, count): Message[] =>
  range(count).map((n) => ({ id: `${prefix}:${n}`, n: (n * 37) % 101 }));
export const streamOf = (values: Message[]): Stream => ({
  items: values.map((value) => ({ value })),
  isOrdered: true,
  isInGroup: false,
});

const valuesOf = ({ items }: Stream) => items.map(({ value }) => value);
const byId = (a, b) => (a.id < b.id ? -1 : 1);
const mix = ({ id, n }, k): Message => ({ id, n: (n * 31 + k) % 101 });
const digest = (id, parts): Message => ({ id, n: parts.reduce((sum, { n }) => (sum * 3 + n) % 101, parts.length) });
const partsOf = ({ id, n }, k): Message[] =>
  range((n + k) % 4).map((at) => ({ id: `${id}.${at}`, n: (n + at * 7) % 101 }));
const isBad = ({ n }, k) => (n + k) % 7 === 0;
const memoryOf = (k) => (k % 2 ? 1024 : undefined);

function orThrow(message, k) {
  if (isBad(message, k)) throw new Error('bad');
  return message;
}

function replace(stream: Stream, values: Message[]) {
  stream.items = values.map((value) => ({ value }));
}

function map(stream: Stream, fn: (message: Message) => Message) {
  stream.items = stream.items.map((item) => ({ ...item, value: fn(item.value) }));
}

/** Takes the items that `isTaken` picks out of the stream. */
function take(stream: Stream, isTaken: (message: Message) => boolean) {
  const taken = new Set(stream.items.filter(({ value }) => isTaken(value)));
  stream.items = stream.items.filter((item) => !taken.has(item));
  return [...taken];
}

function sortById(stream: Stream): Stage {
  replace(stream, valuesOf(stream).toSorted(byId));
  stream.isOrdered = true;
  return (flow) => flow.sort('id');
}

/** Lists of up to `size` messages with equal keys. */
function groupsOf(values: Message[], keyOf, size) {
  const groups: Message[][] = [];
  for (const value of values) {
    const group = groups.find((found) => found.length < size && keyOf(found[0]) === keyOf(value));
    if (group) group.push(value);
    else groups.push([value]);
  }
  return groups;
}

const fromPair = ({ status = '', left, right }): Message =>
  digest(`(${status}${left?.id}|${right?.id})`, [left, right].filter(Boolean));

/** Patterns that end open splits, or hold messages until the input ends. */
const WHOLE_INPUT: Record<string, Pattern> = {
  sort(_, stream, { k }) {
    replace(
      stream,
      valuesOf(stream).toSorted((a, b) => (b.n % 5) - (a.n % 5)),
    );
    return (flow) => flow.sort({ descending: ({ n }) => n % 5 }, { memory: memoryOf(k) });
  },
  merge(model, stream, step) {
    const other = model.other(step);
    replace(
      stream,
      [...valuesOf(stream), ...valuesOf(other.stream)].toSorted((a, b) => a.n - b.n),
    );
    stream.isOrdered &&= other.stream.isOrdered;
    return (flow) => flow.merge(other.flow(), 'n', { memory: memoryOf(step.k) });
  },
  join(model, stream, step) {
    const other = model.other(step);
    const [on, type] = [({ n }) => n % 6 || null, ['inner', 'left', 'right', 'full'][step.k % 4]];
    replace(stream, joinModel(valuesOf(stream), valuesOf(other.stream), on, type).map(fromPair));
    stream.isOrdered &&= other.stream.isOrdered;
    return (flow) => flow.join(other.flow(), { on, type, memory: memoryOf(step.k >> 2) }).transform(fromPair);
  },
  match(model, stream, step) {
    const other = model.other(step);
    const rule = { on: ({ n }) => n % 2, within: { n: 6 } };
    replace(stream, matchModel(valuesOf(stream), valuesOf(other.stream), rule.on, rule.within).map(fromPair));
    stream.isOrdered = false;
    return (flow) => flow.match(other.flow(), { ...rule, memory: memoryOf(step.k) }).transform(fromPair);
  },
  batch(_, stream, { k }) {
    const fold = (list) => digest(list[0].id, list);
    replace(stream, groupsOf(valuesOf(stream), () => 0, 1 + (k % 5)).map(fold));
    return (flow) => flow.batch({ size: 1 + (k % 5) }).transform(fold);
  },
  aggregateBy(_, stream, { k }) {
    const [keyOf, size] = [({ n }) => n % 3, k % 4 || undefined];
    const fold = (list) => digest(list[0].id, list);
    replace(stream, groupsOf(valuesOf(stream), keyOf, size ?? Infinity).map(fold));
    stream.isOrdered = false;
    const reducing = { size, initial: [], reduce: (list, message) => [...list, message] };
    return (flow) =>
      flow.aggregateBy(keyOf, k < 50 ? { size } : reducing).transform(({ parts, value }) => fold(parts ?? value));
  },
  window(_, stream) {
    const fold = (list) => digest(list.toSorted(byId)[0].id, list.toSorted(byId));
    replace(stream, groupsOf(valuesOf(stream), ({ n }) => `${n % 2} ${Math.floor(n / 25)}`, Infinity).map(fold));
    stream.isOrdered = false;
    const window = { length: 25, time: ({ n }) => n, grace: 101 };
    return (flow) => flow.aggregateBy(({ n }) => n % 2, { window }).transform(({ parts }) => fold(parts));
  },
};

const ORDER_MATTERS = new Set(['sort', 'batch', 'aggregateBy', 'dedupe', 'operator']);

const PATTERNS: Record<string, Pattern> = {
  ...WHOLE_INPUT,
  transform(_, stream, { k }) {
    map(stream, (message) => mix(message, k));
    const options = [{}, { concurrency: 4 }, { concurrency: 3, orderBy: ({ n }) => n % 3 }][k % 3];
    return (flow) => flow.transform(k % 2 ? (message) => mix(message, k) : async (message) => mix(message, k), options);
  },
  filter(_, stream, { k }) {
    take(stream, (message) => isBad(message, k));
    return (flow) => flow.filter((message) => !isBad(message, k));
  },
  failure(model, stream, { k }) {
    for (const item of take(stream, (message) => isBad(message, k))) model.fail(item);
    return (flow) =>
      flow.transform((message) => orThrow(message, k), { retry: { maxAttempts: 1 + (k % 2), backoff: 1 } });
  },
  fallback(_, stream, { k }) {
    map(stream, (message) => (isBad(message, k) ? mix(message, k) : message));
    return (flow) =>
      flow.transform(async (message) => orThrow(message, k), { fallback: ({ message }) => mix(message, k) });
  },
  onError(model, stream, step) {
    const branch = model.ending({ ...stream, items: take(stream, (message) => isBad(message, step.k)) }, step);
    return (flow) =>
      flow
        .transform((message) => orThrow(message, step.k))
        .onError((failed) => branch(failed.transform(({ message }) => message)));
  },
  validate(model, stream) {
    for (const item of take(stream, ({ n }) => n > 90)) model.fail(item);
    return (flow) => flow.validate(z.object({ id: z.string(), n: z.number().max(90) }));
  },
  enrich(_, stream, { k }) {
    map(stream, ({ id, n }) => ({ id, n: 100 - n }));
    const find = lookup(async (keys: number[]) => keys.map((n) => 100 - n), { maxKeys: 3 });
    return (flow) =>
      k % 2 ? flow.enrich('n', find, { by: ({ n }) => n }) : flow.enrich('n', async ({ n }) => 100 - n);
  },
  scatterGather(_, stream, { k }) {
    map(stream, (message) => digest(message.id, [mix(message, 1), mix(message, k)]));
    const calls = { a: async (message) => mix(message, 1), b: (message) => mix(message, k) };
    return (flow) =>
      flow.scatterGather(calls).transform(({ original, answers }) => digest(original.id, [answers.a, answers.b]));
  },
  operator(model, stream) {
    const name = model.name();
    let count = 0;
    map(stream, (message) => mix(message, ++count));
    return (flow) =>
      flow.pipe(
        chunkOperator(name, async (given: Message[], { state }) => {
          const before = (await state.get<number>('count')) ?? 0;
          state.set('count', before + given.length);
          return given.map((message, index) => mix(message, before + index + 1));
        }),
      );
  },
  dedupe(_, stream) {
    const seen = new Set();
    take(stream, ({ n }) => seen.size === seen.add(n % 20).size);
    return (flow) => flow.dedupe(({ n }) => n % 20, { within: '100d' });
  },
  resequence(_, stream) {
    const sorted = stream.items.toSorted((a, b) => a.value.n - b.value.n);
    const numbers = new Map(sorted.map(({ value }, index) => [value.id, index + 1]));
    stream.items = sorted;
    // A group leaves with its last part, so groups don't keep their order.
    stream.isOrdered = !stream.isInGroup;
    return (flow) => flow.resequence(() => 0, { sequence: ({ id }) => numbers.get(id) });
  },
  queue(model, stream, { k }) {
    const name = model.name();
    const priority = k % 3 === 0 ? ({ n }) => n % 3 : undefined;
    if (priority) stream.isOrdered = false;
    return (flow) => flow.queue(name, { capacity: 1 + k, consumers: 1 + (k % 4), priority });
  },
  delay(_, stream, { k }) {
    if (k % 2) stream.isOrdered = false;
    return (flow) => flow.delay(k % 2 ? ({ n }) => n : '1m');
  },
  waitUntil(_, stream) {
    stream.isOrdered = false;
    const asked = new Set();
    return (flow) => flow.waitUntil(({ id, n }) => n % 2 === 0 || asked.size === asked.add(id).size, { every: '1s' });
  },
  throttle(_, stream, { k }) {
    // An empty group has no part that could be parked, so it passes others.
    if (k % 2 || stream.isInGroup) stream.isOrdered = false;
    return (flow) => flow.throttle('20/s', { key: k % 2 ? ({ n }) => n % 2 : undefined });
  },
  tap(model, stream, step) {
    const branch = model.ending(stream, step);
    return (flow) => flow.tap(branch, { capacity: 1 + step.k });
  },
  route(model, stream, { k, inner }) {
    const away = model.ending({ ...stream, items: take(stream, ({ n }) => n % 5 === 0) }, { k, inner: [] });
    const even = { ...stream, items: take(stream, ({ n }) => n % 2 === 0) };
    // Branches that rejoin must have the same splits open.
    const stage = model.through(
      even,
      inner.filter(({ pattern }) => !(pattern in WHOLE_INPUT) && pattern !== 'split'),
    );
    stream.items.push(...even.items);
    stream.isOrdered = false;
    const by = ({ n }) => (n % 5 === 0 ? 'away' : n % 2 === 0 ? 'even' : 'odd');
    return (flow) => flow.route(by, { away, even: stage, otherwise: (rest) => rest }, { capacity: 1 + k });
  },
  split(_, stream, { k }) {
    if (stream.isInGroup) return (flow) => flow;
    replace(
      stream,
      valuesOf(stream).flatMap((message) => partsOf(message, k)),
    );
    return (flow) => flow.split(splitter(k));
  },
  aggregate(model, stream, { k, inner }) {
    const groups = stream.items.map((original) => ({ original, hasFailed: false }));
    const items = groups.flatMap((group) => partsOf(group.original.value, k).map((value) => ({ value, group })));
    const parts: Stream = { items, isOrdered: stream.isOrdered, isInGroup: true };
    const stage = model.through(parts, inner);
    stream.isOrdered = parts.isOrdered;
    stream.items = groups.flatMap((group) => {
      if (group.hasFailed) model.fail(group.original);
      const own = parts.items.filter((item) => item.group === group).map(({ value }) => value);
      return group.hasFailed ? [] : [{ ...group.original, value: digest(group.original.value.id, own.toSorted(byId)) }];
    });
    return (flow) =>
      stage(flow.split(splitter(k)))
        .aggregate()
        .transform(({ original, parts: own }) => digest(original.id, own));
  },
};

/** An array, an iterator or a source. */
function splitter(k) {
  return (message) => {
    const parts = partsOf(message, k);
    return [parts, parts.values(), listSource(parts)][k % 3];
  };
}

export const PATTERN_NAMES = Object.keys(PATTERNS);
export const NESTING = ['aggregate', 'route', 'tap', 'onError', 'merge', 'join', 'match'];
