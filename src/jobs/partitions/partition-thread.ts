// The entry of a thread that runs partitions of one step, one after another.
import { parentPort, workerData } from 'node:worker_threads';
import { clockOfStore } from '../../core/clock.ts';
import { maskError, packError } from '../../core/packed-error.ts';
import type { FlowPlan } from '../../core/plan.ts';
import { keepSecret } from '../../core/secrets.ts';
import { sharedOn } from '../../core/shared.ts';
import { Outages } from '../../engine/outages.ts';
import { relayTelemetry } from '../../telemetry/threads.ts';
import { findFlow } from '../find-work.ts';
import { Stopper } from '../stopper.ts';
import { threadLogger } from '../thread-logger.ts';
import { runPartition } from './run-partition.ts';
import { storeClient } from './store-calls.ts';
import type { FromPartitionThread, PartitionThreadData, ToPartitionThread } from './thread-messages.ts';

const {
  stageAddress,
  step,
  settings,
  store: facts,
  outageLimit,
  logLevel,
  secrets,
} = workerData as PartitionThreadData;
secrets.forEach(keepSecret);
const send = (message: FromPartitionThread): void => parentPort!.postMessage(message);
const log = threadLogger(logLevel, (line) => send({ log: line }));
const { store, hear } = storeClient(facts, (call) => send({ call }));
const stopper = new Stopper();
const finding = findFlow(stageAddress);
// Its failure is met when it is awaited.
finding.catch(() => {});

async function run(index: number): Promise<FromPartitionThread> {
  let flow: FlowPlan;
  try {
    flow = (await finding)();
  } catch (error) {
    return { cannotBuild: maskError(packError(error)) };
  }
  const clock = clockOfStore(store.records);
  const shared = sharedOn(store, { clock, outageLimit });
  const outages = new Outages(outageLimit, clock, log);
  const { stopping, signal } = stopper;
  const stopRelaying = relayTelemetry((telemetry) => send({ telemetry }));
  try {
    const host = { ...settings, store, shared, outages, log, clock, stopping, signal };
    return { ended: await runPartition(host, step, index, flow) };
  } catch (error) {
    return { failed: maskError(packError(error)) };
  } finally {
    await shared.end();
    stopRelaying();
  }
}

parentPort!.on('message', (message: ToPartitionThread) => {
  // The parent says when the grace period is over.
  if (typeof message === 'string') stopper.stop(message === 'stop' ? 2 ** 31 - 1 : 0);
  else if ('reply' in message) hear(message.reply);
  else void run(message.run).then(send);
});
