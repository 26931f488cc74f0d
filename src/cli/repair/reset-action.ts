import { type Reset, type ResetInstance, resetJob } from '../../jobs/repair/reset.ts';
import { counted, formatCount } from '../output.ts';
import { formatParams } from '../params.ts';
import { repair, type RepairFlags } from './repair.ts';

const MOST_LISTED = 20;

export function reset(target: string, pairs: string[], flags: RepairFlags): Promise<never> {
  return repair<Reset>(target, pairs, flags, {
    perform: resetJob,
    announce,
    conclude: ({ job }) => `${job} is reset. Its next run starts from the beginning.`,
  });
}

function announce({ job, instances }: Reset): string {
  const sumOf = (count: 'held' | 'deadLetters'): number => instances.reduce((sum, each) => sum + each[count], 0);
  const [held, deadLetters] = [sumOf('held'), sumOf('deadLetters')];
  const markers = new Set(instances.flatMap((each) => each.markers));
  const problem = instances.find(({ markersStay }) => markersStay)?.markersStay;
  const forgotten = [
    ...instances.slice(0, MOST_LISTED).map(formatInstance),
    instances.length > MOST_LISTED &&
      `the same for ${formatCount(instances.length - MOST_LISTED)} more sets of parameters`,
    held > 0 && `${counted(held, 'message')} waiting in its queues, delays and groups`,
    deadLetters > 0 && counted(deadLetters, 'dead letter'),
    ...[...markers].slice(0, MOST_LISTED).map((sink) => `its markers in ${sink}`),
  ];
  return [
    `This makes ${job} forget:`,
    ...forgotten.flatMap((line) => (line ? `  - ${line}` : [])),
    'What it has written stays, and its next run writes everything again.',
    ...(problem ? [`Its old markers stay in its sinks, where they do no harm, because ${problem}.`] : []),
  ].join('\n');
}

function formatInstance({ params, completed, read, written }: ResetInstance): string {
  const given = formatParams(params);
  return `${completed ? 'that it has completed' : 'how far it has got'}${given && ` with ${given}`} (${formatCount(read)} read, ${formatCount(written)} written)`;
}
