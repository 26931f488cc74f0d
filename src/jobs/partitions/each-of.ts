import type { BadRecord, Source } from '../../core/channel.ts';
import { isPlainObject, whyUnstorable } from '../../core/codec.ts';
import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { isSource, placeIn } from '../../core/page.ts';
import type { Part } from '../../core/partition.ts';
import { show } from '../../core/show.ts';

const IDENTITY = 'eachOf()';

/**
 * A source that is made of one for each value of a list, to be read with `partitions: true`. The list is asked for once,
 * and stored. A value that is text or a number, or else its `id`, names the partition. Values that have `from` and `to`
 * are checked to leave no gap and no overlap.
 */
export function eachOf<Value, T>(
  values: readonly Value[] | (() => readonly Value[] | PromiseLike<readonly Value[]>),
  sourceOf: (value: Value) => Source<T>,
): Source<T> {
  if (!Array.isArray(values)) option.function(values, 'the first argument of eachOf(), unless it is a list,');
  option.function(sourceOf, 'the second argument of eachOf()');
  /** A flow is built for one partition, and so opens one of them. */
  let opened: Source<T> | undefined;
  return {
    identity: IDENTITY,
    place: (key) => (opened ? placeIn(opened, key) : `record ${key}`),
    locate: (key) => opened?.locate?.(key) as ReturnType<NonNullable<Source<T>['locate']>>,

    async partition(count, { range, earlier }) {
      if (count !== undefined || range !== undefined)
        throw new RefusedError(
          'eachOf() gives a partition for each value, so it takes partitions: true, or { threads }',
        );
      if (earlier) return [...earlier];
      const list: unknown = typeof values === 'function' ? await values() : values;
      if (!Array.isArray(list))
        throw new RefusedError(`the function of eachOf() must give a list, but it gave ${show(list)}`);
      return list.map(partOf);
    },

    async openReader({ part, ...context }, position) {
      if (part === undefined)
        throw new RefusedError(
          'eachOf() is read with partitions: true, and with no keyed stage, since nothing keeps a key to one of its sources',
        );
      const source = sourceOf((part as { value: Value }).value);
      if (!isSource(source))
        throw new RefusedError(`the second argument of eachOf() must return a source, but it returned ${show(source)}`);
      opened = source;
      const reader = await source.openReader(context, position);
      const read = reader.read.bind(reader);
      // The reader's other methods stay as they are.
      reader.read = async (max) => {
        const page = await read(max);
        if (typeof page === 'string' || !page.bad?.length) return page;
        const hinted = (bad: BadRecord): BadRecord =>
          bad.hint === undefined ? bad : { ...bad, hint: [part, bad.hint] };
        return { ...page, bad: page.bad.map(hinted) };
      };
      return reader;
    },

    reparse(raw, hint) {
      const [{ value }, own] = hint as [{ value: Value }, unknown];
      return sourceOf(value).reparse!(raw, own);
    },
  };
}

export function isEachOf({ identity }: Source<unknown>): boolean {
  return identity === IDENTITY;
}

function partOf(value: unknown): Part {
  const error = whyUnstorable(value);
  if (error) throw new RefusedError(`the values of eachOf() are stored, but ${error.message}`);
  const fields = isPlainObject(value) ? value : { id: value };
  const { id, from, to } = fields;
  return {
    id: typeof id === 'string' || typeof id === 'number' || typeof id === 'bigint' ? String(id) : undefined,
    data: { value },
    ...(('from' in fields || 'to' in fields) && { span: { from: from ?? undefined, to: to ?? undefined } }),
  };
}
