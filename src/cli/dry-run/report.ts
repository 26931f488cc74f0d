import { once } from 'node:events';
import { toJson } from '../../core/json.ts';
import { redact } from '../../core/secrets.ts';
import { show } from '../../core/show.ts';
import { redactJson } from '../../jobs/log.ts';
import type { Summary } from '../../jobs/summary.ts';
import type { DryRunEvent } from '../../jobs/trial/dry-run.ts';
import { faultLines } from '../letters/text.ts';
import { printable } from '../output.ts';

/** Prints a dry run's events on stdout as they come. */
export interface Report {
  /** Returns a promise while the reader of stdout is behind. */
  add: (event: DryRunEvent) => Promise<unknown> | undefined;
  /** What follows the last event. */
  end(summary: Summary): string;
}

export function textReport(): Report {
  let heading = '';
  return {
    add(event) {
      const [title, ...lines] = linesOf(event);
      const text = [...(title === heading ? [] : [title]), ...lines].join('\n');
      heading = title;
      return write(`${printable(redact(text))}\n`);
    },
    end: () => '',
  };
}

/** One object, whose list of events is written piece by piece, so that it can be of any length. */
export function jsonReport(): Report {
  const opening = '{"dryRun":true,"events":[';
  let isEmpty = true;
  return {
    add(event) {
      const text = jsonOf(event, () => toJson({ ...event, value: show((event as { value: unknown }).value) }));
      const start = isEmpty ? opening : ',';
      isEmpty = false;
      return write(start + redactJson(text));
    },
    end: (summary) => `${isEmpty ? opening : ''}],${JSON.stringify(summary).slice(1)}\n`,
  };
}

function linesOf(event: DryRunEvent): [title: string, ...lines: string[]] {
  if (event.type === 'dead-letter') return ['Would become dead letters:', ...faultLines(event.letter)];
  const value = jsonOf(event.value, () => show(event.value));
  if (event.type === 'write') return [`Would write to ${event.sink.identity}:`, `  ${value}`];
  return ['Withheld:', `  ${event.action}${event.value === undefined ? '' : ` ${value}`}`];
}

/** A sink may take what JSON can't hold. */
function jsonOf(value: unknown, otherwise: () => string): string {
  try {
    return toJson(value);
  } catch {
    return otherwise();
  }
}

let drained: Promise<unknown> | undefined;

function write(text: string): Promise<unknown> | undefined {
  if (!process.stdout.write(text)) drained ??= once(process.stdout, 'drain').finally(() => (drained = undefined));
  return drained;
}
