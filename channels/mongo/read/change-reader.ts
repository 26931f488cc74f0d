import { FatalError, type Page, type Reader, RefusedError, type SourceContext } from 'millrace';
import { Binary, BSON, type ChangeStream, type Document, Timestamp } from 'mongodb';
import { deserialize, EXACT, fromBson, serverCodeOf } from '../driver.ts';
import type { Change, ChangeOperation } from '../options.ts';
import type { Place } from '../place.ts';
import { textOf } from '../values.ts';
import { PAGE_BYTES, toMessage } from './selection.ts';

/** Without `typeBits`, which is base64, the server reads the numbers in the document's key as 32-bit integers. */
interface ResumePoint {
  token: string;
  typeBits?: string;
}

/** A resume token, or until there is one, the server's time when the job first ran. */
type Position = ResumePoint | { startAt: bigint };

/** The events after which a collection's stream has no more. */
const ENDINGS = ['drop', 'rename', 'dropDatabase', 'invalidate'];

/** ChangeStreamFatalError and ChangeStreamHistoryLost. */
const HISTORY_LOST: ReadonlySet<unknown> = new Set([280, 286]);

/** How often the position moves on a quiet collection, so that it stays within the oplog. */
const MOVE_EVERY = 10_000;

/** An update's values are in its document too, and twice might be more than an event may hold. */
const EVENT_FIELDS = {
  operationType: true,
  // The driver leaves documents raw only in an array.
  stored: ['$documentKey', '$fullDocument'],
  at: { $ifNull: ['$wallTime', { $toDate: '$clusterTime' }] },
  set: { $map: { input: { $objectToArray: '$updateDescription.updatedFields' }, in: '$$this.k' } },
  removed: '$updateDescription.removedFields',
  cut: '$updateDescription.truncatedArrays.field',
};

export async function openChangeReader<T>(
  place: Place,
  operations: ChangeOperation[],
  { polling, signal }: SourceContext,
  position: unknown,
): Promise<Reader<Change<T>>> {
  if (!polling) throw new RefusedError(`the changes of ${place.label} have no end. Use poll() in place of read()`);
  if (await place.connection.isStandalone())
    throw place.connection.needsReplicaSet('changes() needs an oplog', 'poll the collection with incremental or claim');
  if (position === undefined) await place.requireExisting();
  const start = (position as Position | undefined) ?? { startAt: (await serverTime(place)) + 1n };
  return new ChangeReader(place, operations, signal, start, position === undefined);
}

class ChangeReader<T> implements Reader<Change<T>, Position> {
  readonly #place: Place;
  readonly #signal: AbortSignal;
  readonly #stream: ChangeStream<Document, Document>;
  #position: Position;
  #isNew: boolean;
  #movedAt = -Infinity;
  /** The event that ended the stream. It is reported once the changes before it have been handed over. */
  #ending: string | undefined;

  constructor(place: Place, operations: ChangeOperation[], signal: AbortSignal, start: Position, isNew: boolean) {
    this.#place = place;
    this.#signal = signal;
    this.#position = start;
    this.#isNew = isNew;
    const wanted = { $match: { operationType: { $in: [...operations, ...ENDINGS] } } };
    this.#stream = place.collection.watch([wanted, { $project: EVENT_FIELDS }], {
      ...EXACT,
      ...('token' in start
        ? { resumeAfter: resumeTokenOf(start) }
        : { startAtOperationTime: new Timestamp(start.startAt) }),
      fullDocument: 'updateLookup',
      fieldsAsRaw: { stored: true },
      maxAwaitTimeMS: 10,
    });
  }

  async read(max: number): Promise<Page<Change<T>, Position> | 'idle'> {
    const page = { values: [], keys: [], bytes: 0 };
    // The starting point commits by itself, so that a failure of the first change doesn't lose it.
    if (this.#isNew) {
      this.#isNew = false;
      return { ...page, position: this.#position };
    }
    await this.#place.guard(() => this.#fill(page, max).catch((error: unknown) => this.#explain(error)));
    if (page.values.length === 0) {
      if (this.#ending)
        throw new RefusedError(
          `${this.#place.label} has had a ${this.#ending}, which ends its changes. Pass --new-instance to follow a collection of that name from now on`,
        );
      if (performance.now() < this.#movedAt + MOVE_EVERY) return 'idle';
    }
    this.#movedAt = performance.now();
    return { ...page, position: this.#position };
  }

  async close(): Promise<void> {
    await this.#stream.close().finally(() => this.#place.close());
  }

  /** Leaves the page empty only if the stream has passed all that was written before the call. */
  async #fill(page: { values: Change<T>[]; keys: string[]; bytes: number }, max: number): Promise<void> {
    const now = await serverTime(this.#place);
    while (!this.#ending && !this.#signal.aborted) {
      const event = await this.#stream.tryNext();
      if (event && ENDINGS.includes(event.operationType as string)) {
        this.#ending = event.operationType as string;
        return;
      }
      const { _data: token, _typeBits: bits } = this.#stream.resumeToken as { _data: string; _typeBits?: Binary };
      this.#position = { token, ...(bits && { typeBits: bits.toString('base64') }) };
      if (event) {
        page.bytes += BSON.calculateObjectSize(event);
        const [key, document] = (event.stored as (Uint8Array | null)[]).map((raw) => raw && deserialize(raw));
        page.keys.push(`${textOf(key!._id)} ${event._id._data}`);
        page.values.push(changeOf(event, key!._id, document));
        if (page.values.length === max || page.bytes >= PAGE_BYTES || this.#stream.bufferedCount() === 0) return;
      } else if (timeOf(token) >= now) return;
    }
  }

  #explain(error: unknown): never {
    if (!HISTORY_LOST.has(serverCodeOf(error))) throw error;
    throw new RefusedError(
      `the server's oplog no longer goes back to where the job stands in the changes of ${this.#place.label}, so some are lost. ` +
        'Pass --new-instance to go on from now, read the collection to catch up, and make the oplog larger',
      { cause: error },
    );
  }
}

function resumeTokenOf({ token, typeBits }: ResumePoint): Document {
  return { _data: token, ...(typeBits && { _typeBits: Binary.createFromBase64(typeBits) }) };
}

function changeOf<T>(
  { operationType, set, removed, cut, at }: Document,
  id: unknown,
  document: Document | null | undefined,
): Change<T> {
  return {
    operation: operationType as ChangeOperation,
    id: fromBson(id),
    document: document ? toMessage<T>(document) : null,
    changed: [set, removed, cut].flatMap((paths) => (paths ?? []) as string[]),
    at: at as Date,
  };
}

/** The time of the last write that the server has made. */
async function serverTime({ db, label }: Place): Promise<bigint> {
  const { operationTime } = await db.command({ ping: 1 });
  if (!(operationTime instanceof Timestamp)) throw new FatalError(`the server of ${label} has no change streams`);
  return operationTime.toBigInt();
}

/** A token is hexadecimal: one byte for the type, and then the eight of its time in the oplog. */
function timeOf(token: string): bigint {
  return BigInt(`0x${token.slice(2, 18)}`);
}
