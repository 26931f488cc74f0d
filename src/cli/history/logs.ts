import { RefusedError } from '../../core/errors.ts';
import { option } from '../../core/options.ts';
import { show } from '../../core/show.ts';
import { loadSteps } from '../../jobs/execution-record.ts';
import type { LogLine } from '../../jobs/history/log-book.ts';
import { followLogs, LOG_LEVELS, readLogs } from '../../jobs/history/read-logs.ts';
import { formatFields } from '../log-line.ts';
import { print, printable } from '../output.ts';
import { countOption } from '../params.ts';
import { withExistingStore } from '../store-option.ts';
import { executionNamed, type StoreFlags } from './target.ts';

interface LogsFlags extends StoreFlags {
  step?: string;
  partition?: string;
  level?: string;
  tail?: string;
  follow?: boolean;
}

export async function logs(name: string, { step, partition, follow, json, ...flags }: LogsFlags): Promise<void> {
  const level = option.optional(option.oneOf(...LOG_LEVELS))(flags.level, '--level');
  const tail = flags.tail === undefined ? undefined : countOption(flags.tail, '--tail');
  const query = { step, partition, level, tail };
  await withExistingStore(flags.store, async (store) => {
    const { id } = await executionNamed(store, name);
    const lines = follow ? followLogs(store, id, query) : (await readLogs(store, id, query)).lines;
    let isEmpty = true;
    for await (const line of lines) {
      isEmpty = false;
      await print(json ? JSON.stringify(line) : printable(format(line)));
    }
    if (!isEmpty || step === undefined) return;
    const steps = (await loadSteps(store.state, id)).map((each) => each.name);
    if (!steps.includes(step))
      throw new RefusedError(`the execution ${id} has no step ${show(step)}. It has ${steps.join(', ') || 'none'}`);
  });
}

function format({ time, level, step, partition, message, fields: { stack, ...fields } = {} }: LogLine): string {
  const place = [step, partition].filter(Boolean).join('/');
  const trace = typeof stack === 'string' ? `\n${stack}` : '';
  const text = `${place && `[${place}] `}${message}${formatFields(fields)}${trace}`;
  // Indented, so that no message can pass for a line of its own.
  return `${time.toISOString()} ${level.padEnd(5)} ${text.replaceAll('\n', '\n    ')}`;
}
