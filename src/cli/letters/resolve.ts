import { existsSync } from 'node:fs';
import { kindOf, RefusedError } from '../../core/errors.ts';
import { discardDeadLetters } from '../../jobs/dead-letters/discard.ts';
import { countDeadLetters } from '../../jobs/dead-letters/list.ts';
import { type Replayed, replayDeadLetters } from '../../jobs/dead-letters/replay.ts';
import { option } from '../../core/options.ts';
import { openDisplay } from '../display.ts';
import { EXIT, exitCodeOf, type StopSignal } from '../exit-codes.ts';
import { counted, formatCount, print, printable } from '../output.ts';
import { parseParams } from '../params.ts';
import { requireLetter } from './look.ts';
import { type FilterFlags, refuseUnnamed, withSelection } from './selection.ts';

interface ReplayFlags extends FilterFlags {
  all?: boolean;
  param?: string[];
  force?: boolean;
  wait?: string;
  results?: string;
}

export function replay(targets: string[], flags: ReplayFlags): Promise<never> {
  return withSelection(targets, flags, async ({ store, filter, job }) => {
    refuseUnnamed(filter, flags.all);
    const { force, results } = flags;
    const wait = option.optional(option.duration)(flags.wait, '--wait');
    const { log } = await openDisplay();
    const stop = new AbortController();
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.once(signal, () => stop.abort(signal));
    const params = parseParams(flags.param ?? []);
    const options = { job, params, force, wait, results, log, signal: stop.signal, enter };
    const result = await replayDeadLetters(store, filter, options).catch((error: unknown) => {
      if (!stop.signal.aborted || kindOf(error) !== 'interrupted') throw error;
    });
    if (!result) {
      process.exitCode = exitCodeOf('stopped', stop.signal.reason as StopSignal);
      return print(flags.json ? '{"status":"stopped"}' : 'Stopped. Replay again to go on.');
    }
    const { replayed, failed, refused, pending, supplements } = result;
    if (replayed + failed + refused + pending + supplements.length === 0)
      for (const id of filter.ids ?? []) await requireLetter(store, id);
    const status = failed > 0 ? 'failed' : refused > 0 ? 'refused' : pending > 0 ? 'pending' : 'done';
    process.exitCode = status === 'pending' ? EXIT.elsewhere : EXIT[status];
    await print(flags.json ? JSON.stringify({ status, ...result }) : printable(describe(result)));
  });
}

/** Relative paths mean what they meant to the run. If its folder is gone, a sink that then points elsewhere is refused. */
function enter(folder: string): void {
  if (existsSync(folder)) process.chdir(folder);
}

function describe({ replayed, failed, refused, pending, problems, supplements }: Replayed): string {
  const counts = [
    `Replayed ${counted(replayed, 'dead letter')}.`,
    failed > 0 && `${formatCount(failed)} failed again.`,
    refused > 0 && `${formatCount(refused)} can't be replayed.`,
    pending > 0 && `The running job has yet to take ${formatCount(pending)}.`,
  ];
  return [
    counts.filter(Boolean).join(' '),
    ...problems.map(({ id, place, reason }) => `  ${id}  ${place}: ${reason}`),
    ...(replayed > 0 && supplements.length > 0
      ? [`Rows for a published file are beside it, with ${supplements.join(' or ')} in the name.`]
      : []),
  ].join('\n');
}

export function discard(targets: string[], flags: FilterFlags & { all?: boolean; yes?: boolean }): Promise<never> {
  return withSelection(targets, flags, async ({ store, filter }) => {
    refuseUnnamed(filter, flags.all);
    for (const id of filter.ids ?? []) await requireLetter(store, id);
    const count = filter.ids || flags.yes ? 0 : await countDeadLetters(store, filter);
    if (count > 0)
      throw new RefusedError(
        `that would remove ${counted(count, 'dead letter')} for good. Nothing was changed: pass --yes to go ahead`,
      );
    const result = await discardDeadLetters(store, { ...filter, all: flags.all });
    const left = result.replaying > 0 ? ` ${formatCount(result.replaying)} that a replay has taken up stay.` : '';
    await print(
      flags.json
        ? JSON.stringify({ status: 'done', ...result })
        : `Discarded ${counted(result.discarded, 'dead letter')}.${left}`,
    );
  });
}
