import type { Part, PartitionContext, SourceContext } from 'millrace';
import type { Document } from 'mongodb';
import { type CountedRows, cutIntoRanges, partOfRange } from '../../database/key-ranges.ts';
import type { Mark, MarkRange } from '../../database/ordered-rows.ts';
import { areWords } from '../../database/wanted.ts';
import { toBson } from '../driver.ts';
import { ascending } from '../indexes.ts';
import type { Fields } from '../options.ts';
import type { Place } from '../place.ts';
import { plain } from './ordered-documents.ts';
import { beyond, rangeFilters } from './range-filter.ts';
import { NO_FIELDS, queryOf, select } from './selection.ts';

/** Cuts a pipeline's documents by the field that the user has named, or else by their key. It closes the place. */
export async function cutDocuments(
  place: Place,
  pipeline: Fields[],
  key: string[],
  count: number | undefined,
  { range, earlier, threads }: PartitionContext,
): Promise<Part[]> {
  await place.requireExisting();
  const stages = queryOf(pipeline, place);
  const order = range === undefined ? key : [range];
  const documents: CountedRows = {
    order,
    async count(within, before) {
      const below = before ? [{ $match: beyond({ order, by: undefined }, toBson(before) as Mark, '$lt', '$lt') }] : [];
      const counting = [...stages, ...stagesOf(order, within), ...below, { $count: 'count' }];
      const options = { ...place.limits, allowDiskUse: true };
      const [found] = await place.guard(() => place.collection.aggregate(counting, options).toArray());
      return Number(found?.count ?? 0);
    },
    async markAt(after, skipped) {
      const sorted = [...stages, ...stagesOf(order, { after }), { $sort: ascending(order) }, { $skip: skipped }];
      const { marks } = await place.guard(() =>
        select(place, { stages: sorted, order, projection: NO_FIELDS, limit: 1 }),
      );
      return marks[0]?.map(plain);
    },
  };
  const parts = earlier ? [...earlier] : (await cutIntoRanges(documents, count ?? threads)).map(partOfRange);
  await place.close();
  return parts;
}

/** What keeps a pipeline to a range. Values are compared as `$expr` does, which orders all types, and missing ones. */
export function stagesOf(order: string[], { after, upTo }: MarkRange): Document[] {
  const [low, high] = [after, upTo].map((mark) => mark && (toBson(mark) as Mark));
  return rangeFilters({ order, by: undefined }, low, high).map(($match) => ({ $match }));
}

/** What leaves out the documents whose field has other text than a partition wants. */
export function stagesOfWanted({ wanted }: SourceContext): Document[] {
  if (!wanted || !areWords(wanted.values) || /^\$|\./.test(wanted.field)) return [];
  const { field, values } = wanted;
  return [{ $match: { $or: [{ [field]: { $in: values } }, { [field]: { $not: { $type: 'string' } } }] } }];
}
