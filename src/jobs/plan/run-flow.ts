import { hash } from 'node:crypto';
import type { Ending } from '../../core/chunk.ts';
import { InterruptedError, kindOf } from '../../core/errors.ts';
import { extend } from '../../core/extend.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import { sourceMarkOf } from '../../engine/checkpoint.ts';
import { FlowRun } from '../../engine/flow-run.ts';
import type { RunSettings } from '../../engine/run-context.ts';
import { routeResults } from '../route-results.ts';
import { Stopper } from '../stopper.ts';
import { tallyOf } from '../summary.ts';
import type { Meter } from './step-work.ts';

/** What one flow's leases, state and markers go by: a whole instance, or a step, a partition or a replay of one. */
export type Unit = Pick<RunSettings, 'subject' | 'instance' | 'markerName'>;

/** Who runs a unit. While `owner` is held, nobody else may. */
export interface Host extends Omit<RunSettings, keyof Unit | 'plan'> {
  /** How long the other lanes may take to commit what they have in flight, once one has failed. */
  readonly grace: number;
}

export interface FlowEnd {
  ending: Ending;
  /** A digest of what each source has given, by its id, for those that have one. */
  fingerprints: Record<string, string>;
}

/**
 * A unit inside another, such as `subUnit(parent, 'step', 'load')`. Its state lies under its parent's, and its markers
 * are a family of their own. Each `round` starts from nothing. The name must be ASCII, with no `/`.
 */
export function subUnit(parent: Unit, kind: string, name: string, round: number = 0): Unit {
  // A marker's name has a limit, so each level takes the place of the digest before it.
  const [root, above = ''] = parent.subject.split(':');
  const subject = `${root}:${hash('sha256', `${above}/${kind}/${name}`).slice(0, 16)}`;
  const suffix = round === 0 ? '' : `~${round}`;
  return {
    subject,
    instance: `${parent.instance}/${kind}/${name}${suffix}`,
    markerName: subject + parent.markerName.slice(parent.subject.length) + suffix,
  };
}

/**
 * Runs a flow as a unit, from its last commit. A failure stops only this flow's lanes, and is thrown when they have
 * ended. If the host stops first, it rejects with an `InterruptedError`.
 */
export async function runFlow(
  host: Host,
  unit: Unit,
  flow: FlowPlan,
  onStart?: (run: FlowRun) => void,
): Promise<FlowEnd> {
  const plan = routeResults(flow, host.store.results);
  const stopper = new Stopper(host);
  let failure: { error: unknown } | undefined;
  // A takeover outranks the first failure, since an owner that wakes may first stumble over what its successor has changed.
  const fail = (error: unknown): undefined => {
    const kind = kindOf(error);
    if (kind === 'interrupted') return;
    if (!failure || kind === 'elsewhere') failure = { error };
    stopper.stop(kind === 'elsewhere' ? 0 : host.grace);
  };
  const run = new FlowRun(extend(host, { plan, ...unit, stopping: stopper.stopping, signal: stopper.signal }), fail);
  onStart?.(run);
  const ending = await run.run().catch(fail);
  stopper.dispose();
  if (failure) throw failure.error;
  if (!ending) throw new InterruptedError('the flow was stopped');
  const fingerprints = inputsOf(plan).flatMap(({ id }) => {
    const fingerprint = sourceMarkOf(run.checkpoints.now, id)?.fingerprint;
    return fingerprint === undefined ? [] : [[id, fingerprint] as const];
  });
  return { ending, fingerprints: Object.fromEntries(fingerprints) };
}

export function meterOf(run: FlowRun): Meter {
  return {
    totals: () => tallyOf(run.checkpoints.now),
    progress() {
      const { atStart, now } = run.checkpoints;
      return {
        fraction: run.fractionAt(now),
        fractionAtStart: run.fractionAt(atStart) ?? 0,
        queues: run.queues,
        ...tallyOf(now, atStart),
      };
    },
  };
}
