import { changeRecord } from '../../core/change-record.ts';
import type { Ledger } from '../../core/chunk.ts';
import { decode, encode } from '../../core/codec.ts';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import type { Records } from '../../core/store.ts';
import type { Checkpoint } from '../../engine/checkpoint.ts';
import { BadRecordError, FailurePolicy } from '../../engine/failure-policy.ts';
import type { FlowRun } from '../../engine/flow-run.ts';
import { type FlowEnd, type Host, runFlow, type Unit } from '../plan/run-flow.ts';

/** By partition and lane: the bad records that it has committed, or is about to. */
type Claims = Record<string, Checkpoint['failures']>;

/** If a step is resumed later than this, its checkpoints still fail it for too many, but only once they have committed. */
const STAYS = 90 * 86_400_000;

/**
 * Runs a partition's flow so that all of the step's partitions together keep within its counts of bad records. A chunk
 * claims its own in one record before it commits, so none commits past a limit, in whichever thread or process it is.
 */
export async function runWithinSkipLimits(
  host: Host,
  step: Unit,
  unit: Unit,
  flow: FlowPlan,
  onStart?: (run: FlowRun) => void,
): Promise<FlowEnd> {
  const rules = inputsOf(flow).flatMap(({ skipRules }) => skipRules);
  if (!rules.some(({ limit }) => 'count' in limit)) return runFlow(host, unit, flow, onStart);
  const change = (edit: (claims: Claims) => void): Promise<void> =>
    changeClaims(host.store.records, `skips/${step.instance}`, edit);
  const nameOf = (lane: string): string => `${unit.instance.slice(step.instance.length)}/${lane}`;
  let run: FlowRun | undefined;

  const admit = ({ lane, failures }: Checkpoint, ledger: Ledger): Promise<void> =>
    change((claims) => {
      claims[nameOf(lane)] = run!.checkpoints.now.find((each) => each.lane === lane)?.failures ?? {};
      FailurePolicy.checkAfter(flow, Object.values(claims), ledger);
      claims[nameOf(lane)] = failures;
    });
  // What was claimed for a chunk that failed, or was killed, may since have been mended.
  const settle = (): Promise<void> =>
    change((claims) => {
      for (const { lane, failures } of run!.checkpoints.now)
        if (nameOf(lane) in claims || Object.keys(failures).length > 0) claims[nameOf(lane)] = failures;
    }).catch(() => {});
  try {
    const end = await runFlow({ ...host, admit }, unit, flow, (started) => {
      run = started;
      onStart?.(started);
    });
    await settle();
    return end;
  } catch (error) {
    if (error instanceof BadRecordError) await settle();
    throw error;
  }
}

async function changeClaims(records: Records, key: string, edit: (claims: Claims) => void): Promise<void> {
  await changeRecord(records, key, STAYS, (stored) => {
    const claims = decode(stored ?? '{}') as Claims;
    edit(claims);
    const text = encode(claims);
    return text === '{}' && stored === undefined ? undefined : text;
  });
}
