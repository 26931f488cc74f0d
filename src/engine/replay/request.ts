import { encode } from '../../core/codec.ts';
import type { Fault } from '../../core/fault.ts';
import { asReplayed, depthOf, type Origin } from '../../core/origin.ts';
import { type DeadLetter, letterChange, letterKeys } from '../dead-letter.ts';
import type { Change } from '../delivery.ts';

/** Where a failed message enters its flow again, and all that decides whether it may. */
export interface Entrance extends Pick<Fault, 'stage' | 'place' | 'isText' | 'partsGiven'> {
  /** Known for a letter's own stage, and not for its causes. */
  lane?: string;
  depth: number;
  /** `group`: an aggregate opens it again. `record`: it has yet to be parsed. `parsed`: it was, by whoever corrected it. */
  as: 'message' | 'group' | 'record' | 'parsed' | 'unparsable';
  /** Whether an aggregate is to wait for it. */
  isAwaited: boolean;
}

/**
 * What one stage is to take of a letter. A group's letter makes several, which lanes may take in any order, since the
 * aggregate counts its parts.
 */
export interface ReplayRequest {
  letter: string;
  /** Set for one of a letter's requests: the commit that takes it also removes the letter. */
  isLast: boolean;
  entrance: Entrance;
  /** Those of all the letter's requests, so that each lane comes to the same verdict on it. */
  all: Entrance[];
  faults: Fault[];
  force: boolean;
}

/** The changes that hand a letter over to its flow. */
export function requestChanges(letter: DeadLetter, force: boolean): Change[] {
  const { id, stage, replays, origin, correctedAt } = letter;
  const mark = { letter: id, stage, replays: replays + 1, depth: depthOf(origin) };
  const marked = (each: Origin): Origin => asReplayed(each, mark, correctedAt !== undefined);

  const byEntrance = new Map<string, Pick<ReplayRequest, 'entrance' | 'faults'>>();
  for (const { fault, isAwaited } of partsOf(letter, false)) {
    const entrance = entranceOf(fault, isAwaited, fault.stage === stage ? letter.lane : undefined);
    const name = JSON.stringify({ ...entrance, place: '' });
    if (!byEntrance.has(name)) byEntrance.set(name, { entrance, faults: [] });
    const { message, place, error, group, raw, causes } = fault;
    byEntrance.get(name)!.faults.push({
      stage: fault.stage,
      place,
      message,
      error,
      origin: marked(fault.origin),
      ...(raw && { raw }),
      ...(group && { group: { ...group, missing: causes!.length } }),
    });
  }
  const requests = [...byEntrance.values()];
  const all = requests.map(({ entrance }) => entrance);
  const { notReplayed: _, ...waiting } = letter;
  return [
    letterChange({ ...waiting, status: 'replaying' }),
    ...requests.map((request, index): Change => {
      const isLast = index === requests.length - 1;
      const value: ReplayRequest = { ...request, letter: id, isLast, all, force };
      return [`${letterKeys.replays(letter.instance)}${id}/${index}`, encode(value)];
    }),
  ];
}

/** The failed parts of a group come before the group itself. */
function* partsOf(fault: Fault, isAwaited: boolean): Generator<{ fault: Fault; isAwaited: boolean }> {
  const { causes = [], origin } = fault;
  // Where the split itself failed, it isn't known which parts the group lacks, so it is split anew.
  const whole = causes.find((cause) => depthOf(cause.origin) === depthOf(origin));
  if (whole) return yield { fault: { ...whole, partsGiven: 0 }, isAwaited };
  for (const cause of causes) yield* partsOf(cause, true);
  yield { fault, isAwaited };
}

function entranceOf(fault: Fault, isAwaited: boolean, lane: string | undefined): Entrance {
  const { stage, place, origin, isText, partsGiven, group, raw } = fault;
  const unparsed = raw?.hint !== undefined ? 'record' : raw?.isReplaced ? 'parsed' : 'unparsable';
  return {
    stage,
    place,
    isAwaited,
    depth: depthOf(origin),
    as: group ? 'group' : raw ? unparsed : 'message',
    ...(lane !== undefined && { lane }),
    ...(isText && { isText }),
    ...(partsGiven && { partsGiven }),
  };
}
