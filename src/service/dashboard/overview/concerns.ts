import type { Job, Overview } from '../../http/api-types.ts';
import { isTrouble, waitText } from '../text/waits.ts';
import { counted, withoutFolders } from '../text/format.ts';

/** Something that an operator should look at. */
export interface Concern {
  tone: 'bad' | 'warn';
  title: string;
  detail?: string | undefined;
  /** When it began, and when the service will try again by itself. */
  since?: string | number | undefined;
  retryAt?: string | number | undefined;
  page?: { path: string[]; query?: Record<string, string> };
}

/** What is broken comes before what is only held up. */
export function concernsOf({ brokenModules, jobs, flows }: Overview): Concern[] {
  const concerns = [
    ...brokenModules.map(({ module, error }): Concern => ({
      tone: 'bad',
      title: `${withoutFolders(module)} could not be loaded`,
      detail: error.message,
    })),
    // One outage stops all partitions of a step, and is one concern.
    ...new Map(
      flows.flatMap(({ job, execution, step, waitingFor: wait }): [string, Concern][] => {
        if (!isTrouble(wait)) return [];
        const title = `${job}${step ? `, step ${step},` : ''} is held up`;
        const page = { path: execution === undefined ? ['jobs', job] : ['executions', execution] };
        return [
          [
            `${execution} ${step}`,
            { tone: 'bad', title, detail: waitText(wait), since: wait.since, retryAt: wait.retryAt, page },
          ],
        ];
      }),
    ).values(),
    ...jobs.flatMap((job) => [stateConcern(job) ?? [], lettersConcern(job) ?? []].flat()),
  ];
  return concerns.toSorted((a, b) => Number(b.tone === 'bad') - Number(a.tone === 'bad'));
}

function stateConcern({ name, state, reason, runs, lastExecution: last }: Job): Concern | undefined {
  const page = { path: ['jobs', name] };
  if (state === 'broken') return { tone: 'bad', title: `${name} can't be built`, detail: reason, page };
  if (state === 'paused')
    return { tone: 'warn', title: `${name} is paused`, detail: reason ?? 'Nothing starts until it is resumed.', page };
  const failing = runs.find(({ retryAt }) => retryAt !== undefined);
  if (state === 'backoff' || failing?.error) {
    const times = failing && failing.failures > 1 ? ` ${failing.failures} times in a row` : '';
    return {
      tone: 'bad',
      title: `${name} has failed${times}`,
      detail: failing?.error?.message ?? reason,
      retryAt: failing?.retryAt,
      page,
    };
  }
  if (last?.status === 'stopped' && last.pausedAt)
    return {
      tone: 'warn',
      title: `${name} waits at ${last.pausedAt} to be resumed`,
      since: last.endedAt,
      page: { path: ['executions', last.id] },
    };
  if (last?.status !== 'failed' && last?.status !== 'refused' && last?.status !== 'interrupted') return undefined;
  return {
    tone: 'bad',
    title: `${name} ${last.status === 'failed' ? 'has' : 'was'} ${last.status}`,
    detail: last.error?.message ?? 'Its process ended before it did.',
    since: last.endedAt,
    page: { path: ['executions', last.id] },
  };
}

function lettersConcern({ name, deadLetters }: Job): Concern | undefined {
  if (deadLetters === 0) return undefined;
  const page = { path: ['dead-letters'], query: { job: name } };
  return { tone: 'warn', title: `${name} has ${counted(deadLetters, 'dead letter')}`, page };
}
