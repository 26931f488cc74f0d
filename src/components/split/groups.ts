import type { Page } from '../../core/channel.ts';
import type { Ledger } from '../../core/chunk.ts';
import type { StageContext } from '../../core/component.ts';
import type { Origin } from '../../core/origin.ts';
import { recordsIn } from '../../core/page.ts';
import type { StageOutput } from '../../core/stage-output.ts';
import { changeSourceState, clearSourceState } from './source-state.ts';
import type { SourceStream } from './source-stream.ts';

const PROGRESS = 'progress';

/** A group that has given some of its parts. */
export interface Cut {
  group: number;
  given: number;
  /** Where its source stands, and whether that has kept any state. */
  source?: { identity: string; position: unknown; hasState: boolean };
}

interface Progress {
  nextGroup: number;
  /** It belongs to the first message on the shelf. */
  cut?: Cut | undefined;
}

/** Numbers a split's groups and their parts, and tells an aggregate where each group ends. */
export class Groups {
  readonly #context: StageContext;
  readonly #progress: Progress;
  readonly #isAggregated: boolean;

  private constructor(context: StageContext, progress: Progress) {
    this.#context = context;
    this.#progress = progress;
    this.#isAggregated = context.isAggregated(context.depth + 1);
  }

  static async open(context: StageContext): Promise<Groups> {
    const [progress = { nextGroup: 0 }] = await context.state.get<Progress>([PROGRESS]);
    return new Groups(context, progress);
  }

  get cut(): Cut | undefined {
    return this.#progress.cut;
  }

  save(ledger: Ledger): void {
    this.#context.state.set(ledger, PROGRESS, this.#progress);
  }

  emitWhole(parts: unknown[], original: unknown, of: Origin, output: StageOutput): void {
    const group = this.#progress.nextGroup++;
    for (let index = 0; index < parts.length; index++) output.push(parts[index], { of, group, index });
    output.counts.created += parts.length;
    output.counts.merged++;
    if (this.#isAggregated) output.push(original, { of, group, index: parts.length, note: 'end' });
  }

  /** Opens a group whose parts come one by one, unless one is open. */
  begin(): Cut {
    return (this.#progress.cut ??= { group: this.#progress.nextGroup++, given: 0 });
  }

  emit(part: unknown, of: Origin, output: StageOutput): void {
    const cut = this.begin();
    output.push(part, { of, group: cut.group, index: cut.given++ });
    output.counts.created++;
  }

  emitPage(page: Page<unknown>, stream: SourceStream, of: Origin, output: StageOutput): void {
    const cut = this.begin();
    const { values, position, state = [], bytes = 0 } = page;
    const bad = new Map(page.bad?.map((record) => [record.index, record]));
    for (let index = 0, good = 0; index < recordsIn(page); index++) {
      const record = bad.get(index);
      if (record) {
        const origin = { of, group: cut.group, index: cut.given++, place: stream.place(record.key) };
        output.fail(record.raw, origin, record.error, output.counts.created++);
      } else {
        this.emit(values[good++], of, output);
      }
    }
    output.ledger.bytes += bytes;
    changeSourceState(this.#context.state, output.ledger, state);
    cut.source = { identity: stream.identity, position, hasState: state.length > 0 || cut.source?.hasState === true };
  }

  async end(original: unknown, of: Origin, output: StageOutput): Promise<void> {
    output.counts.merged++;
    await this.#close(this.begin(), original, of, output);
  }

  /** Parts that were given before the failure are on their way, so their group gets one more part: a failed one. */
  async fail(message: unknown, of: Origin, error: unknown, handled: number, output: StageOutput): Promise<void> {
    const { cut } = this.#progress;
    if (cut && this.#isAggregated) {
      output.counts.dead++;
      const fault = output.charge(message, of, error, handled);
      output.push(fault, { of, group: cut.group, index: cut.given++, note: 'failed' });
    } else {
      output.fail(message, of, error, handled);
    }
    if (cut) await this.#close(cut, message, of, output);
  }

  async #close({ group, given, source }: Cut, original: unknown, of: Origin, output: StageOutput): Promise<void> {
    if (this.#isAggregated) output.push(original, { of, group, index: given, note: 'end' });
    this.#progress.cut = undefined;
    if (source?.hasState) await clearSourceState(this.#context.state, output.ledger);
  }
}
