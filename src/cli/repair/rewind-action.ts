import { type Rewind, rewindJob } from '../../jobs/repair/rewind.ts';
import { formatParams } from '../params.ts';
import { repair, type RepairFlags } from './repair.ts';

export function rewind(
  target: string,
  pairs: string[],
  flags: RepairFlags & { to: string; source?: string },
): Promise<never> {
  return repair<Rewind>(target, pairs, flags, {
    perform: (store, job, options) => rewindJob(store, job, { ...options, to: flags.to, source: flags.source }),
    announce: ({ job, params, source, to, sinks }) =>
      [
        `This moves the cursor of ${`${job} ${formatParams(params)}`.trim()} in ${source}.`,
        `  - Records from ${to} on are read, and go to ${sinks.join(' and ')}, even if they have gone there before.`,
        `  - Earlier records that have not been read yet are passed over.`,
      ].join('\n'),
    conclude: ({ job, to }) => `The next run of ${job} reads from ${to} on.`,
    mayCreateStore: true,
  });
}
