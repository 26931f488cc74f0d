import { z } from 'zod';
import { keepable } from '../../../core/fault.ts';
import { onAbort } from '../../../core/on-abort.ts';
import { type DryRunEvent, startDryRun } from '../../../jobs/trial/dry-run.ts';
import { masked, shown } from '../masking.ts';
import { route } from '../route.ts';
import { params } from '../schemas/common.ts';
import { dryRun, type dryRunEvent } from '../schemas/jobs.ts';
import { endOf } from '../stream.ts';
import { jobPath, servedJob } from './jobs.ts';

const MOST = { events: 2000, characters: 4_000_000, time: 60_000 };

type ShownEvent = z.output<typeof dryRunEvent>;

function shownEvent(event: DryRunEvent): ShownEvent {
  // A sink may take what a store can't hold, such as an instance of a class.
  if (event.type !== 'dead-letter') return 'value' in event ? { ...event, value: shown(keepable(event.value)) } : event;
  const { stage, place, error, message } = event.letter;
  return { type: 'dead-letter', stage, ...masked({ place, error }), value: shown(message) };
}

export const dryRunRoutes = {
  dryRunJob: route(
    {
      method: 'post',
      at: '/api/jobs/:job/dry-run',
      summary: 'Changes nothing, and gives what the sinks would get. It is stopped after a minute',
      path: jobPath,
      body: z.strictObject({
        params: params.optional(),
        limit: z.int().min(1).max(1000).default(20).describe('How many records to read from each source.'),
      }),
      reply: dryRun,
    },
    async (call) => {
      const { service, path, body } = call;
      const job = servedJob(service, path.job);
      const events: ShownEvent[] = [];
      let [characters, omitted] = [0, 0];
      function onEvent(event: DryRunEvent): void {
        if (events.length >= MOST.events || characters >= MOST.characters) omitted++;
        else {
          events.push(shownEvent(event));
          characters += JSON.stringify(events.at(-1)).length;
        }
      }
      const free = call.dryRuns.take();
      let timer: NodeJS.Timeout | undefined;
      try {
        const { params: given = {}, limit } = body;
        const log = service.log.child({ dryRun: true });
        const execution = startDryRun(job, { params: given, limit, onEvent, store: service.store, log, grace: 0 });
        timer = setTimeout(() => execution.stop(), MOST.time);
        onAbort(endOf(call), () => execution.stop());
        return { summary: await execution.finished, events, omitted };
      } finally {
        clearTimeout(timer);
        free();
      }
    },
  ),
};
