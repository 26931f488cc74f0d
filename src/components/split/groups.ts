import type { Page } from '../../core/channel.ts';
import type { Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import { Caught } from '../../core/fault.ts';
import type { FileLine, Origin } from '../../core/origin.ts';
import { recordsIn } from '../../core/page.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import { fingerprintOf } from '../from/progress.ts';
import { changeSourceState, clearSourceState } from './source-state.ts';
import type { SourceStream } from './source-stream.ts';

const PROGRESS = 'progress';

/** Each shard numbers its groups in a range of its own, since the parts of all may meet in one aggregate. */
const GROUPS_PER_SHARD = 1e13;

/** A group that has given some of its parts. */
export interface Cut {
  group: number;
  given: number;
  /** A digest of the last part that an iterator has given, by which it can be told to have changed. */
  last?: string;
  /** Where its source stands, and whether that has kept any state. */
  source?: { identity: string; position: unknown; hasState: boolean };
}

/** A message on its way through a split. */
export interface Splitting {
  /** Set from its first part on. */
  cut?: Cut | undefined;
}

/** Its `cut` belongs to the first message of the backlog. */
interface Progress extends Splitting {
  nextGroup: number;
}

/** Numbers a split's groups and their parts, and tells an aggregate where each group ends. */
export class Groups {
  readonly #context: StageContext;
  readonly #progress: Progress;
  readonly #isAggregated: boolean;
  readonly #isCaught: boolean;
  /** Groups that have ended, and whose sources' state is still there. */
  readonly #spent: number[] = [];

  private constructor(context: StageContext, progress: Progress, isCaught: boolean) {
    this.#context = context;
    this.#isCaught = isCaught;
    this.#progress = progress;
    this.#isAggregated = context.isAggregated(context.depth + 1);
  }

  /** With `isCaught`, a message that fails before its first part goes on to the next stage. */
  static async open(context: StageContext, isCaught: boolean): Promise<Groups> {
    const first = (context.shard?.index ?? 0) * GROUPS_PER_SHARD;
    const [progress = { nextGroup: first }] = await context.state.get<Progress>([PROGRESS]);
    return new Groups(context, progress, isCaught);
  }

  /** The message whose turn it is, as against those that are parked. */
  get inTurn(): Splitting {
    return this.#progress;
  }

  async save(ledger: Ledger): Promise<void> {
    const { state } = this.#context;
    state.set(ledger, PROGRESS, this.#progress);
    for (const group of this.#spent.splice(0)) await clearSourceState(state, ledger, group);
  }

  emitWhole(parts: unknown[], original: unknown, of: Origin, output: StageOutput): void {
    const group = this.#progress.nextGroup++;
    for (let index = 0; index < parts.length; index++) output.push(parts[index], { of, group, index });
    output.counts.created += parts.length;
    output.counts.merged++;
    if (this.#isAggregated) output.push(original, { of, group, index: parts.length, note: 'end' });
  }

  emit(splitting: Splitting, part: unknown, of: Origin, output: StageOutput, at?: FileLine): void {
    const cut = this.#cutOf(splitting);
    const origin = { of, group: cut.group, index: cut.given++ };
    output.push(part, at ? { ...origin, at } : origin);
    output.counts.created++;
  }

  /** For an iterator that is left unfinished. Its latest part, if it has given one in this chunk, is the output's last. */
  noteLast({ cut }: Splitting, { values, origins }: StageOutput): void {
    const origin = origins.at(-1);
    if (cut && !cut.source && typeof origin === 'object' && 'group' in origin && origin.group === cut.group)
      cut.last = fingerprintOf(values.slice(-1));
  }

  emitPage(splitting: Splitting, page: Page<unknown>, stream: SourceStream, of: Origin, output: StageOutput): void {
    const cut = this.#cutOf(splitting);
    const { values, keys, position, state = [], bytes = 0 } = page;
    const bad = new Map(page.bad?.map((record) => [record.index, record]));
    for (let index = 0, good = 0; index < recordsIn(page); index++) {
      const record = bad.get(index);
      if (record) {
        const origin = { of, group: cut.group, index: cut.given++, place: stream.place(record.key) };
        output.failToRead({ raw: record.raw, error: record.error }, origin, output.counts.created++);
      } else {
        this.emit(splitting, values[good], of, output, stream.locate(keys?.[good]));
        good++;
      }
    }
    output.ledger.bytes += bytes;
    changeSourceState(this.#context.state, output.ledger, cut.group, state);
    stream.group = cut.group;
    cut.source = { identity: stream.identity, position, hasState: state.length > 0 || cut.source?.hasState === true };
  }

  end(splitting: Splitting, original: unknown, of: Origin, output: StageOutput): void {
    output.counts.merged++;
    this.#close(splitting, original, of, output);
  }

  /** Parts that were given before the failure are on their way, so their group gets one more part: a failed one. */
  fail(splitting: Splitting, message: unknown, of: Origin, error: unknown, handled: number, output: StageOutput): void {
    const { cut } = splitting;
    if (!cut && this.#isCaught) {
      output.push(new Caught(message, error, this.#context.id), of);
    } else if (cut && this.#isAggregated) {
      output.counts.dead++;
      const fault = output.charge(message, of, error, handled);
      output.push(fault, { of, group: cut.group, index: cut.given++, note: 'failed' });
    } else {
      output.fail(message, of, error, handled, cut && { partsGiven: cut.given });
    }
    if (cut) this.#close(splitting, message, of, output);
  }

  /** Opens a group whose parts come one by one, unless the message has one. */
  #cutOf(splitting: Splitting): Cut {
    return (splitting.cut ??= { group: this.#progress.nextGroup++, given: 0 });
  }

  #close(splitting: Splitting, original: unknown, of: Origin, output: StageOutput): void {
    const { group, given, source } = this.#cutOf(splitting);
    if (this.#isAggregated) output.push(original, { of, group, index: given, note: 'end' });
    splitting.cut = undefined;
    if (source?.hasState) this.#spent.push(group);
  }
}
