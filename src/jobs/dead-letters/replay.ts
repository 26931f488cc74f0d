import type { Logger } from 'pino';
import { type Clock, systemClock } from '../../core/clock.ts';
import type { Duration } from '../../core/duration.ts';
import { kindOf, messageOf } from '../../core/errors.ts';
import { scanValues } from '../../core/keyspace.ts';
import { option } from '../../core/options.ts';
import type { Store } from '../../core/store.ts';
import { type DeadLetter, letterKeys, type LetterSource, sourceOf } from '../../engine/dead-letter.ts';
import type { GivenAgain } from '../history/launch.ts';
import { loggerOf } from '../log.ts';
import { jobOption, paramsOption } from '../run-job.ts';
import { type DeadLetterFilter, filterOption } from './filter.ts';
import { LetterIds } from './letter-ids.ts';
import { listDeadLetters } from './list.ts';
import { inTurn } from './turn.ts';
import type { ReplaySettings } from './unit-replay.ts';

export interface ReplayOptions extends GivenAgain {
  /** Replays a letter also where it would form a group of its own, miss a dedupe, or give a split's parts again. */
  force?: boolean | undefined;
  /** How long to wait for a running service to take the letters, or for a job to be free. Default `30s`. */
  wait?: Duration | undefined;
  /** False leaves the letters of a polling job that isn't running to its next run. By default they are replayed here. */
  run?: boolean | undefined;
  /** Default: where the letter's execution kept its results. */
  results?: string | undefined;
  log?: Logger | undefined;
  clock?: Clock | undefined;
  /** Stops cleanly. The next replay goes on from there. */
  signal?: AbortSignal | undefined;
  /** Told the working directory of each instance before its flow is built. */
  enter?: ((folder: string) => void) | undefined;
}

export interface Replayed {
  /** Back in their flow, and no longer letters. */
  replayed: number;
  /** Letters still, with their new errors. */
  failed: number;
  /** Letters still, since their flow can't take them. */
  refused: number;
  /** Handed to a polling job that has yet to take them. */
  pending: number;
  /** The first of those that failed or were refused. */
  problems: { id: string; place: string; outcome: 'failed' | 'refused'; reason: string }[];
  /** For each completed instance: the label in the names of any files that were written beside its own. */
  supplements: string[];
}

const MOST_PROBLEMS = 20;
const READ_AT_ONCE = 1000;

const replayOptions = option.object({
  job: option.optional(jobOption),
  params: paramsOption,
  force: option.withDefault(option.boolean, false),
  wait: option.withDefault(option.duration, '30s'),
  run: option.withDefault(option.boolean, true),
  results: option.optional(option.text),
  log: option.anything,
  clock: option.anything,
  signal: option.anything,
  enter: option.anything,
});

/** Gives the letters that fit back to the stages where they failed. Each takes effect once. An empty filter fits all. */
export async function replayDeadLetters(
  store: Store,
  given: DeadLetterFilter,
  options: ReplayOptions = {},
): Promise<Replayed> {
  const { run: mayRun, ...checked } = replayOptions(options, 'replayDeadLetters()');
  const { clock = systemClock, signal = new AbortController().signal, enter, params } = options;
  const log = loggerOf(options.log);
  const settings: ReplaySettings = { ...checked, mayRun, params, log, clock, signal, enter };
  const filter = filterOption(given, 'the filter');
  filter.job ??= checked.job?.name;
  const { UnitReplay } = await import('./unit-replay.ts');
  const result: Replayed = { replayed: 0, failed: 0, refused: 0, pending: 0, problems: [], supplements: [] };

  for (const { source, ids } of await unitsOf(store, filter)) {
    const since = new Date(clock.now());
    const replay = new UnitReplay(store, source, ids, settings);
    let refusal: string | undefined;
    await replay.run().catch((error: unknown) => {
      // What a crash has left open for other letters may be in other hands.
      if (kindOf(error) !== 'refused' && (ids.size > 0 || kindOf(error) !== 'elsewhere')) throw error;
      refusal = messageOf(error);
    });
    const counts = { replayed: 0, failed: 0, refused: 0, pending: 0 };
    const note = ({ id, place }: DeadLetter, outcome: 'failed' | 'refused', reason: string): void => {
      counts[outcome]++;
      if (result.problems.length < MOST_PROBLEMS) result.problems.push({ id, place, outcome, reason });
    };
    const { supplements, requested, entry } = replay;
    const hasRequested = requested.size > 0;
    const open = refusal === undefined ? requested : ids;
    for await (const letter of lettersAfter(store, source, open, since)) {
      if (!open.delete(letter.id) && !(letter.replayOf && open.delete(letter.replayOf))) continue;
      if ((refusal ?? letter.notReplayed) !== undefined) note(letter, 'refused', refusal ?? letter.notReplayed!);
      else if (letter.status === 'replaying') counts.pending++;
      else note(letter, 'failed', letter.error.message);
    }
    if (refusal === undefined) counts.replayed = open.size;
    if (hasRequested)
      await inTurn(store, source.job, (commit) => commit([entry.change({ outcome: { ...counts, supplements } })]));
    for (const name of ['replayed', 'failed', 'refused', 'pending'] as const) result[name] += counts[name];
    result.supplements.push(...supplements);
  }
  return result;
}

/** The letters by the instance that made them, and the instances whose last replay was cut short. */
async function unitsOf(
  store: Store,
  filter: DeadLetterFilter,
): Promise<Iterable<{ source: LetterSource; ids: LetterIds }>> {
  const units = new Map<string, { source: LetterSource; ids: LetterIds }>();
  for await (const source of scanValues<LetterSource>(store.state, letterKeys.rounds()))
    if ((filter.job ?? source.job) === source.job) units.set(source.instance, { source, ids: new LetterIds() });
  for await (const letter of listDeadLetters(store, filter)) {
    if (!units.has(letter.instance)) units.set(letter.instance, { source: sourceOf(letter), ids: new LetterIds() });
    units.get(letter.instance)!.ids.add(letter.id);
  }
  return units.values();
}

/** Those of the letters that are left, and then the instance's new ones, which may have come from them. */
async function* lettersAfter(
  store: Store,
  { job, instance }: LetterSource,
  ids: LetterIds,
  since: Date,
): AsyncGenerator<DeadLetter> {
  if (ids.size === 0) return;
  for (const some of ids.lists(READ_AT_ONCE)) yield* listDeadLetters(store, { job, ids: some });
  yield* listDeadLetters(store, { job, instance, since });
}
