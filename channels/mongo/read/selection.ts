import { RefusedError } from 'millrace';
import { messageOf } from 'millrace/kit';
import type { Document } from 'mongodb';
import { deserialize, fromBson, toBson } from '../driver.ts';
import { restoreMicroseconds } from '../microseconds.ts';
import type { Place } from '../place.ts';
import { CLAIM_FIELD, MICROSECONDS_FIELD, valueAt, VERSION_FIELD } from '../values.ts';

export const PAGE_BYTES = 4 * 1024 * 1024;

/** Carries a document's mark past a projection. */
const MARK = 'millrace_mark';

export interface Selected {
  documents: Document[];
  /** Each document's values in the fields that order them. */
  marks: unknown[][];
  sizes: number[];
}

export interface Selection {
  stages: Document[];
  order: string[];
  projection: Record<string, boolean>;
  limit: number;
  /** Stages that run on the documents within the limit. */
  shaping?: Document[];
  /** It stops at the document after the one that reaches this. */
  mostBytes?: number;
}

/** Runs a pipeline. The documents are as the driver has them. */
export async function select(place: Place, selection: Selection): Promise<Selected> {
  const { stages, order, projection, limit, shaping = [], mostBytes = Infinity } = selection;
  const projecting = projectionStages(projection, order);
  const cursor = place.collection.aggregate<Uint8Array>([...stages, { $limit: limit }, ...shaping, ...projecting], {
    ...place.limits,
    // One more than there can be, so that the server closes the cursor with its first reply.
    batchSize: limit + 1,
    allowDiskUse: true,
    raw: true,
  });
  const selected: Selected = { documents: [], marks: [], sizes: [] };
  let bytes = 0;
  try {
    while (await cursor.hasNext()) {
      for (const raw of cursor.readBufferedDocuments()) {
        const document = deserialize(raw);
        selected.documents.push(document);
        selected.marks.push(projecting.length > 0 ? takeMark(document) : order.map((path) => valueAt(document, path)));
        selected.sizes.push(raw.length);
        if (bytes >= mostBytes) return selected;
        bytes += raw.length;
      }
    }
    return selected;
  } finally {
    await cursor.close();
  }
}

/** A projection that leaves only the marks. */
export const NO_FIELDS = { _id: false, [MARK]: true };

export function toMessage<T>(document: Document): T {
  if (VERSION_FIELD in document) delete document[VERSION_FIELD];
  if (CLAIM_FIELD in document) delete document[CLAIM_FIELD];
  if (MICROSECONDS_FIELD in document) restoreMicroseconds(document);
  return fromBson(document) as T;
}

/** A filter or a pipeline of the user's, as the driver takes it. */
export function queryOf<Query>(query: Query, { label }: Place): Query {
  try {
    return toBson(query, { refuseUndefined: true }) as Query;
  } catch (error) {
    throw new RefusedError(`the query on ${label} can't be run: ${messageOf(error)}`);
  }
}

function projectionStages(projection: Record<string, boolean>, order: string[]): Document[] {
  const { _id: hasId, ...others } = projection;
  const [isInclusion = hasId] = Object.values(others);
  if (isInclusion === undefined) return [];
  const included = { ...projection, [MARK]: true, [MICROSECONDS_FIELD]: true };
  return [{ $set: { [MARK]: order.map((path) => `$${path}`) } }, { $project: isInclusion ? included : projection }];
}

function takeMark(document: Document): unknown[] {
  const mark = document[MARK] as unknown[];
  delete document[MARK];
  return mark;
}
