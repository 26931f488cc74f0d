import { FatalError, RunningElsewhereError, type SinkContext } from 'millrace';
import type { ClientSession, Collection, Document, Filter, ServerSessionId, UpdateFilter } from 'mongodb';
import { CODES, killSessions, serverCodeOf } from '../driver.ts';
import type { Place } from '../place.ts';

const MARKERS = 'millrace_markers';

const STAGING = { stagedFor: true, staged: true, isPublished: true, swaps: true } as const;

export interface MarkerDocument {
  _id: string;
  target: string;
  token: number;
  sequence: number;
  /** Where the owner's transactions run. */
  session?: ServerSessionId | null;
  /** For an atomic write: its mode, how many documents wait in its stage, and whether they have been published. */
  stagedFor?: string;
  staged?: number;
  isPublished?: boolean;
  /** Set if it is published by renaming the stage, which may be still to do: the stage's identity. */
  swaps?: string;
  /** On a standalone server: the last version that the lane has written with. */
  version?: bigint;
}

/** A lane's document in the user's database, which commits with its rows and so tells how many commits arrived. */
export class Marker {
  readonly #place: Place;
  readonly #markers: Collection<MarkerDocument>;
  readonly #own: { _id: string; token: number };
  readonly #family: string;
  /** The sessions of earlier owners, and of the instances that this one supersedes. */
  #predecessors: ServerSessionId[] = [];

  private constructor(place: Place, { lane, family, token }: SinkContext) {
    this.#place = place;
    this.#markers = markersOf(place);
    this.#own = { _id: idOf(place, lane), token };
    this.#family = family;
  }

  static async open(place: Place, context: SinkContext): Promise<Marker> {
    if (!(await place.info(MARKERS)))
      await place.create(MARKERS).catch((error: unknown) => {
        if (serverCodeOf(error) !== CODES.unauthorized) throw error;
        throw new FatalError(
          `this user may not create ${MARKERS} in ${place.connection.location}, which makes each write take effect once. ` +
            `Have someone run db.createCollection('${MARKERS}'), and grant find, insert and update on it`,
        );
      });
    return new Marker(place, context);
  }

  /** Raises the token, and returns the marker as it then is. */
  async raise(session?: ClientSession): Promise<MarkerDocument> {
    const { _id, token } = this.#own;
    const update = {
      $set: { token, session: session?.id ?? null },
      $setOnInsert: { target: this.#place.name, sequence: 0 },
    };
    const options = { session, upsert: true, returnDocument: 'after' } as const;
    try {
      return (await this.#markers.findOneAndUpdate({ _id, token: { $lte: token } }, update, options))!;
    } catch (error) {
      throw serverCodeOf(error) === CODES.duplicateKey ? this.#fenced() : error;
    }
  }

  /** The compare-and-set for one commit. */
  async advance(sequence: number, session?: ClientSession, also: UpdateFilter<MarkerDocument> = {}): Promise<void> {
    await this.update({ ...also, $set: { ...also.$set, sequence } }, session, { sequence: sequence - 1 });
  }

  /** Throws if another writer has come since. Returns the marker as it then is. */
  async update(
    update: UpdateFilter<MarkerDocument> | Document[],
    session?: ClientSession,
    expected: Document = {},
  ): Promise<MarkerDocument> {
    const options = { session, returnDocument: 'after', useBigInt64: true } as const;
    const marker = await this.#markers.findOneAndUpdate({ ...this.#own, ...expected }, update, options);
    if (!marker) throw this.#fenced();
    return marker;
  }

  /** Call it before the token is raised, which replaces the session of the owner before. */
  async notePredecessors(): Promise<void> {
    const filter = { ...ofFamily(this.#place, this.#family), token: { $lt: this.#own.token } };
    const found = await this.#markers.find(filter).sort({ token: -1 }).limit(100).toArray();
    this.#predecessors = found.flatMap(({ session }) => session ?? []);
  }

  /** Aborts any transaction that a stalled or killed predecessor has left open. */
  async endPredecessors(): Promise<void> {
    await killSessions(this.#place.db, this.#predecessors.splice(0));
  }

  #fenced(): RunningElsewhereError {
    return new RunningElsewhereError(`another process has taken over writing this job's rows to ${this.#place.label}`);
  }
}

/** A collection that was dropped took its commits with it, whatever its marker says. */
export async function readMarker(place: Place, lane: string): Promise<number> {
  const marker = (await place.info()) && (await markersOf(place).findOne({ _id: idOf(place, lane) }));
  return marker?.sequence ?? 0;
}

/** Forgets the commits to a collection that is no longer there. Those that wait in a stage are not lost with it. */
export async function forgetMarkers(place: Place): Promise<void> {
  await markersOf(place).updateMany(
    { target: place.name, $or: [{ stagedFor: { $exists: false } }, { isPublished: true }] },
    { $set: { sequence: 0 }, $unset: STAGING },
  );
}

/** Takes a family's markers back to 0 under a new token, which keeps its earlier writers fenced. */
export async function resetMarkers(
  place: Place,
  { family, token }: Pick<SinkContext, 'family' | 'token'>,
): Promise<void> {
  const older = { ...ofFamily(place, family), token: { $lte: token } };
  const sessions = (await markersOf(place).find(older).toArray()).flatMap(({ session }) => session ?? []);
  await killSessions(place.db, sessions);
  await markersOf(place).updateMany(older, { $set: { token, sequence: 0, session: null }, $unset: STAGING });
}

function ofFamily({ name }: Place, family: string): Filter<MarkerDocument> {
  return { _id: { $gte: family, $lt: `${family}\u{10ffff}` }, target: name };
}

function markersOf({ db }: Place): Collection<MarkerDocument> {
  return db.collection(MARKERS);
}

function idOf({ name }: Place, lane: string): string {
  return `${lane} ${name}`;
}
