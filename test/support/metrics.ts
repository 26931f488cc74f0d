import { spawnSync } from 'node:child_process';
import { findProgram } from '../../scripts/servers/programs.ts';

/** Prometheus text as values by series, without the prefix. `pattern` chooses the lines. */
export function samples(text: string, pattern: string | RegExp = '') {
  const lines = text.split('\n').filter((line) => line.startsWith('millrace_') && line.match(pattern));
  return Object.fromEntries(
    lines.map((line) => [
      line.slice('millrace_'.length, line.lastIndexOf(' ')),
      Number(line.slice(line.lastIndexOf(' '))),
    ]),
  );
}

export function promtool(args: string[], input = '') {
  const { status, stdout, stderr } = spawnSync(findProgram('promtool')!, args, { input, encoding: 'utf8' });
  return { status, said: (stdout + stderr).trim() };
}
