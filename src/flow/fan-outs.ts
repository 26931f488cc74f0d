import type { MessageFunction } from '../components/caller.ts';
import { copy } from '../components/fan-out/copy.ts';
import { onError } from '../components/fan-out/on-error.ts';
import { route } from '../components/fan-out/route.ts';
import { type ConcurrentOptions, concurrentOptions } from '../components/map-messages.ts';
import { capacityOption, joiningQueue, plainQueue } from '../components/queue/queue.ts';
import { isSink } from '../components/results.ts';
import { RefusedError } from '../core/errors.ts';
import { option } from '../core/options.ts';
import type { FlowPlan } from '../core/plan.ts';
import { show } from '../core/show.ts';
import type { Draft } from './draft.ts';
import { type Branch, branchHeadsIn, EndedBranch, type Outline } from './outline.ts';

export interface FanOutOptions {
  /** The stage's id in counts, logs and state. Those of its branches' stages begin with it. */
  name?: string;
  /** At this many messages in a branch's queue, what comes before the stage waits. Default 10,000. */
  capacity?: number;
}

export interface RouteOptions extends FanOutOptions, ConcurrentOptions {}

/** Users' functions take and return flows, which wrap drafts. */
export interface Wrapping {
  flowOf(draft: Draft): unknown;
  draftOf(flow: unknown): Draft | undefined;
}

const fanOutOptions = option.object({ name: option.optional(option.name), capacity: capacityOption });
const routeOptions = option.object({ ...concurrentOptions, capacity: capacityOption });
const branchesOption = option.recordOf((branch) => branch);

/** Adds a fan-out to a draft. Each branch starts at a queue of its own, and is built by calling the user's function. */
export class FanOuts {
  readonly #draft: Draft;
  readonly #wrapping: Wrapping;

  constructor(draft: Draft, wrapping: Wrapping) {
    this.#draft = draft;
    this.#wrapping = wrapping;
  }

  /** Returns a plan if all branches end in sinks, and otherwise the flow that the others lead back into. */
  route<T>(by: MessageFunction<T, unknown> | string, given: unknown, options: RouteOptions | undefined): unknown {
    const { capacity, ...calling } = routeOptions(options, 'route()');
    const entries = entriesOf(given, 'route()', 'second');
    const labels = entries.map(([label]) => label);
    const component = route(by, labels, calling as ConcurrentOptions, this.#draft.consumers);
    const built = entries.map(([label, branch]) => this.#build('route()', label, branch, capacity, true));
    const returning = built.flatMap(({ open }) => open ?? []);
    if (returning.length === 0) return this.#draft.addFork({ component, branches: built }).finishInBranches();
    const { enqueueFor, dequeue } = joiningQueue(capacity);
    const branches = built.map((branch) => ({ ...branch, rejoin: branch.open && enqueueFor(`.${branch.label}`) }));
    return this.#wrapping.flowOf(this.#draft.addFork({ component, branches, rejoin: dequeue }, returning));
  }

  multicast(given: unknown, options: FanOutOptions | undefined): FlowPlan {
    const { name, capacity } = fanOutOptions(options, 'multicast()');
    const branches = entriesOf(given, 'multicast()', 'first').map(([label, branch]) =>
      this.#build('multicast()', label, branch, capacity),
    );
    return this.#draft.addFork({ component: copy('multicast', name), branches }).finishInBranches();
  }

  tap(given: unknown, options: FanOutOptions | undefined): Draft {
    const { name, capacity } = fanOutOptions(options, 'tap()');
    const branches = [this.#build('tap()', undefined, given, capacity)];
    return this.#draft.addFork({ component: copy('tap', name), branches });
  }

  onError(given: unknown, options: FanOutOptions | undefined): Draft {
    const { name, capacity } = fanOutOptions(options, 'onError()');
    const failures = new FanOuts(this.#draft.ofOtherMessages(), this.#wrapping);
    const branches = [failures.#build('onError()', undefined, given, capacity)];
    return this.#draft.addFork({ component: onError(name), branches, endsSplits: true });
  }

  /** `open` is set for a branch that leads back into the flow. */
  #build(
    method: string,
    name: string | undefined,
    given: unknown,
    capacity: number,
    mayRejoin: boolean = false,
  ): Branch & { open?: Draft } {
    const what = name === undefined ? `the branch of ${method}` : `the branch ${show(name)} of ${method}`;
    if (typeof given !== 'function' && !isSink(given))
      throw new RefusedError(`${what} must be a sink, or a function of a flow, but it is ${show(given)}`);
    const token = Symbol(what);
    const start = this.#draft.branch({ token, queue: plainQueue(capacity) });
    const returned: unknown = isSink(given) ? start.finish(given) : given(this.#wrapping.flowOf(start));
    const open = mayRejoin ? this.#wrapping.draftOf(returned) : undefined;
    const { outline, end }: { outline?: Outline; end?: Branch['end'] } =
      returned instanceof EndedBranch ? returned : open ? { outline: open.outline } : {};
    const head = outline && branchHeadsIn(outline).find((found) => found.token === token);
    if (!outline || !head)
      throw new RefusedError(
        `${what} must return the flow that it is given${mayRejoin ? ', with or without a sink' : ', ended with .write(sink)'}, but it returned ${this.#describe(returned)}`,
      );
    // A label becomes part of ids, and so of keys.
    const label = name === undefined ? undefined : encodeURIComponent(name.toWellFormed());
    return { label, head, outline, end, ...(open && { open }) };
  }

  #describe(returned: unknown): string {
    if (this.#wrapping.draftOf(returned)?.isInBranch) return 'a flow with no sink';
    const isFlow = typeof returned === 'object' && returned !== null && ('write' in returned || 'kind' in returned);
    return isFlow ? 'another flow' : show(returned);
  }
}

function entriesOf(given: unknown, method: string, position: string): [string, unknown][] {
  const entries = Object.entries(branchesOption(given, `the ${position} argument of ${method}`));
  if (entries.length === 0) throw new RefusedError(`${method} needs at least one branch`);
  return entries;
}
