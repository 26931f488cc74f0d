import { isDeepStrictEqual } from 'node:util';
import { HELD } from '../../core/component.ts';
import { RefusedError } from '../../core/errors.ts';
import { keys, withPrefix } from '../../core/keyspace.ts';
import { type FlowPlan, isPolling } from '../../core/plan.ts';
import { instanceOfShard } from '../../core/shards.ts';
import type { State } from '../../core/store.ts';
import { type Checkpoint, sourceMarkOf } from '../checkpoint.ts';
import { loadDelivered } from '../delivery.ts';
import type { RunContext } from '../run-context.ts';
import { Likeness } from './likeness.ts';
import { Graph, type Node, type Shape, shardCountOf, SINK, SOURCE } from './shape.ts';

const START_OVER = 'pass --new-instance to start over';
const FINISH = `Finish them with the earlier flow (--drain does so for a polling job), or ${START_OVER}`;

/** Refuses a changed flow that would leave state behind, or hand it to the wrong stage. */
export class OrphanCheck {
  readonly #run: RunContext;
  readonly #plan: FlowPlan;
  readonly #checkpoints: readonly Checkpoint[];
  readonly #was: Graph;
  readonly #is: Graph;
  readonly #likeness: Likeness;

  constructor(run: RunContext, checkpoints: readonly Checkpoint[], stored: Shape, current: Shape) {
    this.#run = run;
    this.#plan = run.plan;
    this.#checkpoints = checkpoints;
    this.#was = new Graph(stored);
    this.#is = new Graph(current);
    this.#likeness = new Likeness(this.#was, this.#is);
  }

  async run(): Promise<void> {
    for (const old of this.#was.nodes) {
      if (old.kind === SOURCE) this.#checkSource(old);
      else if (old.kind === SINK) await this.#checkSink(old);
      else await this.#checkStage(old);
    }
    if (!isPolling(this.#plan)) for (const node of this.#is.nodes) this.#checkNewCopy(node);
  }

  async #checkStage(old: Node): Promise<void> {
    const fanOut = this.#likeness.lostFanOut(old);
    const lost = fanOut ? this.#likeness.whyLost(fanOut, `'${fanOut.id}'`) : this.#likeness.whyLost(old);
    const owner = fanOut ?? this.#ownerOf(old);
    const rename = `If it is still there, give it { name: '${owner.id}' }`;
    if ((old.holds || old.parks) && (await this.#hasKeys(old, HELD))) {
      const what = `'${old.id}' ${old.parks ? 'has parked' : 'still holds'} messages`;
      const way = !fanOut && old !== owner && this.#is.get(owner.id) ? 'Put its branch back' : rename;
      if (lost) throw new RefusedError(`${what}, but ${lost}. ${way}. Otherwise: ${FINISH}`);
      const moved = this.#likeness.whyMoved(old) ?? this.#whyOtherFirstSource() ?? this.#whyOtherShards(old);
      if (moved) throw new RefusedError(`${what}, but ${moved}. ${FINISH}`);
    } else if (old.remembers && !this.#isDiscarded(old)) {
      const why = lost ?? this.#whyOtherShards(old);
      if (!why || !(await this.#hasKeys(old, ''))) return;
      const way = lost ? rename : 'Change them back, or give the stage another name to let it start afresh';
      throw new RefusedError(`'${old.id}' has state from earlier messages, but ${why}. ${way}. ${discard(old)}`);
    }
  }

  #checkSource(old: Node): void {
    const mark = sourceMarkOf(this.#checkpoints, old.id);
    if (!mark || this.#is.get(old.id)?.kind === SOURCE || this.#isDiscarded(old)) return;
    throw new RefusedError(
      `'${old.id}' has its position in ${mark.identity}, but it is no longer in the flow. If it is still there, give it { name: '${old.id}' }. ${discard(old)}`,
    );
  }

  async #checkSink(old: Node): Promise<void> {
    if (this.#is.get(old.id)) return this.#checkShardsOf(old);
    const gone = `the sink '${old.id}' (${old.signature}) is no longer in the flow`;
    if (await this.#hasKeys(old, '')) throw new RefusedError(`${gone}, but it has messages to deliver. ${FINISH}`);
    const why = this.#isDiscarded(old) ? undefined : await this.#whyAnyUnfinished(old, this.#homesOf(old));
    if (!why) return;
    const way = this.#isElsewhere(old)
      ? 'A sink is known by its branch, so leave it where it was, and add others with tap()'
      : 'Put it back';
    throw new RefusedError(`${gone}, but ${why}. ${way}. ${discard(old)}`);
  }

  /** The shards that have gone must have finished with the sink, and none may owe it what another's messages could pass. */
  async #checkShardsOf(sink: Node): Promise<void> {
    const changed = this.#whyOtherShards(sink);
    if (!changed) return;
    const gone = this.#homesOf(sink).slice(shardCountOf(this.#is.get(sink.id)!));
    const why = (await this.#hasKeys(sink, ''))
      ? 'it has messages to deliver'
      : await this.#whyAnyUnfinished(sink, gone);
    if (why)
      throw new RefusedError(
        `the sink '${sink.id}' (${sink.signature}) can't go on: ${changed}, and ${why}. ${FINISH}`,
      );
  }

  async #whyAnyUnfinished(sink: Node, homes: readonly string[]): Promise<string | undefined> {
    return (await Promise.all(homes.map((home) => this.#whyUnfinished(sink, home)))).find(Boolean);
  }

  async #whyUnfinished(sink: Node, instance: string): Promise<string | undefined> {
    const { store } = this.#run;
    const [prepared] = await store.state.get([keys.prepared(instance, sink.id)]);
    if (prepared !== undefined) return 'only it knows whether its last commit arrived';
    const { sequence, receipt, isShown } = await loadDelivered({ store, instance }, sink.id);
    if (sequence > 0 && !isPolling(this.#plan)) return 'it has part of the output';
    if (receipt === undefined) return undefined;
    if (!this.#is.get(sink.id) && this.#isElsewhere(sink)) return 'its output would be begun again';
    return isShown ? undefined : 'its last commit may not have been written out';
  }

  /** A branch that is to get every message can't be added once some have passed. */
  #checkNewCopy(node: Node): void {
    if (node.kind !== SINK || this.#was.nodes.some((old) => old.kind === SINK && old.signature === node.signature))
      return;
    if (this.#was.get(node.id)) return;
    const before = this.#is.before(node);
    if (!before.some(({ copies }) => copies)) return;
    // What has left the stages that were there before is what the new branch has missed.
    const hasPassed = ({ id, kind }: Node): boolean =>
      kind === SINK && this.#checkpoints.some(({ destinations }) => destinations?.[id] !== undefined);
    const hasCopied = ({ id, copies }: Node): boolean =>
      copies === true && this.#checkpoints.some(({ counts }) => counts[id]?.in);
    if (!this.#was.nodes.some(hasPassed) && !before.some(hasCopied)) return;
    throw new RefusedError(
      `the sink '${node.id}' (${node.signature}) is new, and would lack the messages that have already passed. Finish the job with the earlier flow, or ${START_OVER}`,
    );
  }

  /** Keys of the first source don't name it, so its messages would seem to come from another. */
  #whyOtherFirstSource(): string | undefined {
    const [was, is] = [this.#was.nodes[0]!, this.#is.nodes[0]!];
    return was.id === is.id || !this.#is.get(was.id) ? undefined : `'${was.id}' is no longer the flow's first source`;
  }

  /** What a shard has is of no use to it once other keys come its way. */
  #whyOtherShards(old: Node): string | undefined {
    const now = this.#is.get(old.id)!;
    if (isDeepStrictEqual(old.shards, now.shards)) return undefined;
    const [was, is] = [shardCountOf(old), shardCountOf(now)];
    return was === is ? 'its shards have changed' : `the number of its shards has changed from ${was} to ${is}`;
  }

  /** The stage whose name gives this one its id: for a branch's queue, its fan-out. */
  #ownerOf(node: Node): Node {
    if (node.isNamed || node.kind !== 'queue') return node;
    return this.#was.fanOutsAround(node)[0] ?? node;
  }

  #isElsewhere(sink: Node): boolean {
    return this.#is.nodes.some(({ kind, signature }) => kind === SINK && signature === sink.signature);
  }

  #isDiscarded({ id }: Node): boolean {
    return this.#plan.discards.includes(id);
  }

  #homesOf(node: Node): string[] {
    return Array.from({ length: shardCountOf(node) }, (_, shard) => instanceOfShard(this.#run.instance, shard));
  }

  async #hasKeys(node: Node, prefix: string): Promise<boolean> {
    for (const home of this.#homesOf(node))
      if (await hasKeys(this.#run.store.state, keys.stage(home, node.id) + prefix)) return true;
    return false;
  }
}

function discard({ id }: Node): string {
  return `To do without that, add .discardState('${id}') to the flow, or ${START_OVER}`;
}

async function hasKeys(state: State, prefix: string): Promise<boolean> {
  return (await state.scan(withPrefix(prefix), 1)).length > 0;
}
