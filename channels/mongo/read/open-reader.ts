import { FatalError, type Reader, RefusedError, type SourceContext } from 'millrace';
import { type ClaimId, openClaimReader } from '../../database/claim-reader.ts';
import type { KeyRange } from '../../database/key-ranges.ts';
import { type Cursor, openKeysetReader, openPeekReader } from '../../database/keyset-reader.ts';
import { lookBackOptions } from '../../database/look-back.ts';
import { seekRows } from '../../database/seek.ts';
import { warnUnlessIndexed } from '../indexes.ts';
import type { CollectionSettings, Fields, QuerySettings } from '../options.ts';
import type { Place } from '../place.ts';
import { DocumentClaims } from './document-claims.ts';
import { stagesOf, stagesOfWanted } from './document-ranges.ts';
import { type DocumentSet, OrderedDocuments } from './ordered-documents.ts';
import { queryOf } from './selection.ts';
import { splitPipeline } from './split-pipeline.ts';

type Documents = Pick<DocumentSet, 'stages' | 'projection' | 'total'>;
export type Order = Pick<QuerySettings, 'key' | 'incremental'>;

export async function openCollectionReader<T>(
  place: Place,
  { claim, incremental, projection, ...settings }: CollectionSettings,
  context: SourceContext,
  position: unknown,
): Promise<Reader<T>> {
  const isStored = (await place.requireExisting()).type === 'collection';
  const filter = queryOf(settings.filter, place);
  const by = claim?.by ?? incremental?.by ?? '_id';
  if (isStored && by !== '_id') await warnUnlessIndexed(place, [by, '_id'], context);
  if (claim && context.shared.dryRun) {
    const ready = { stages: [{ $match: { $and: [filter, { [by]: claim.ready }] } }], projection, total: undefined };
    const cursor = position as Cursor | undefined;
    return openPeekReader(
      documentsOf<T>(place, ready, { key: ['_id'], incremental: undefined }, cursor),
      context,
      cursor,
    );
  }
  if (position !== undefined && 'serial' in (position as ClaimId | Cursor) !== (claim !== undefined))
    throw new RefusedError(
      `the job has read ${place.label} ${claim ? 'without' : 'with'} claims. Change it back, or pass --new-instance to start over`,
    );
  if (claim) {
    const claims = new DocumentClaims<T>(place, { ...claim, instance: context.instance, filter, projection });
    return openClaimReader(claims, claim, context, position as ClaimId | undefined);
  }
  const isWhole = isStored && !context.polling && !context.part && !context.wanted && Object.keys(filter).length === 0;
  const total = isWhole ? await place.collection.estimatedDocumentCount() : undefined;
  const set = { stages: [{ $match: filter }, ...stagesOfWanted(context)], projection, total };
  return openOrdered(place, set, { key: ['_id'], incremental }, context, position);
}

export async function openQueryReader<T>(
  place: Place,
  pipeline: Fields[],
  settings: QuerySettings,
  context: SourceContext,
  position: unknown,
): Promise<Reader<T>> {
  await place.requireExisting();
  const stages = queryOf(pipeline, place);
  // An array sorts by its least item but is compared as a whole, so it could fall between two pages.
  const arrays = { $match: { $or: settings.key.map((field) => ({ $expr: { $isArray: `$${field}` } })) } };
  const options = { ...place.limits, allowDiskUse: true };
  const found = await place.collection.aggregate([...stages, arrays, { $limit: 1 }], options).toArray();
  if (found.length > 0)
    throw new FatalError(
      `the query on ${place.label} gives an array in ${settings.key.join(' or ')}. Choose another key`,
    );
  return openOrdered(place, { stages, projection: {}, total: undefined }, settings, context, position);
}

/** It closes the place. */
export async function seekDocuments(
  place: Place,
  pipeline: Fields[],
  order: Order,
  to: string,
): ReturnType<typeof seekRows> {
  await place.requireExisting();
  const set = { stages: queryOf(pipeline, place), projection: {}, total: undefined };
  return seekRows(documentsOf(place, set, order, undefined), to);
}

function openOrdered<T>(
  place: Place,
  set: Documents,
  { key, incremental }: Order,
  context: SourceContext,
  position: unknown,
): Promise<Reader<T>> {
  if (context.polling && !incremental)
    throw new RefusedError(
      `to poll ${place.label}, say which field only grows, as in incremental: { by: '_id' }. Or use claim, or changes()`,
    );
  const { lookBack = lookBackOptions(undefined, 'lookBack') } = incremental ?? {};
  const cursor = position as Cursor | undefined;
  const documents = documentsOf<T>(place, set, { key, incremental }, cursor, context.part as KeyRange | undefined);
  return openKeysetReader(documents, lookBack, context, cursor);
}

function documentsOf<T>(
  place: Place,
  set: Documents,
  { key, incremental }: Order,
  cursor: Cursor | undefined,
  range?: KeyRange,
): OrderedDocuments<T> {
  const by = incremental?.by;
  const order = [...new Set([...(by ? [by] : []), ...key])];
  const { stages, shaping } = splitPipeline(set.stages, [...order, ...(range?.columns ?? [])]);
  return new OrderedDocuments<T>(place, {
    ...set,
    stages: range ? [...stages, ...stagesOf(range.columns, range)] : stages,
    shaping,
    total: range?.rows ?? set.total,
    order,
    by,
    saved: cursor?.values,
  });
}
