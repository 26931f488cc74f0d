import { formatInZone } from '../jobs/schedule/wall-time.ts';
import { type CheckedJob, checkJob } from '../jobs/trial/check.ts';
import type { PlanGraph } from '../jobs/trial/describe-plan.ts';
import { toMermaid } from '../jobs/trial/mermaid.ts';
import { unsetNote } from '../jobs/trial/stand-ins.ts';
import { exitAfter } from './exit-codes.ts';
import { formatTable, keepStdoutClear, print, printable } from './output.ts';
import { parseParams } from './params.ts';

export function check(module: string, pairs: string[], flags: { json?: boolean; mermaid?: boolean }): Promise<never> {
  keepStdoutClear();
  return exitAfter(flags, async () => {
    const checked = await checkJob(module, { params: parseParams(pairs) });
    if (flags.json) return print(JSON.stringify({ status: 'valid', ...checked }));
    await print(flags.mermaid ? toMermaid(checked) : printable(formatChecked(checked)));
    const unset = [...checked.unset.env, ...checked.unset.params];
    if (unset.length > 0) process.stderr.write(`${flags.mermaid ? '' : '\n'}note: ${printable(unsetNote(unset))}\n`);
  });
}

function formatChecked(checked: CheckedJob): string {
  const { job, polling, isPlan, schedule } = checked;
  const ending = polling ? 'It polls until it is stopped' : isPlan ? 'It is a plan of steps' : 'It ends with its input';
  const times = schedule?.nextRuns.map((time) => `\n  ${formatInZone(time.getTime(), schedule.timeZone)}`).join('');
  const when = schedule ? `\n\nIts schedule is ${schedule.description}. Its next runs:${times || ' none'}` : '';
  return `${job} is valid. ${ending}.\n\n${formatGraph(checked)}${when}`;
}

/** Nodes are listed one below the other. A run of them that doesn't follow from the one above is headed by where it does. */
function formatGraph({ nodes, edges }: PlanGraph): string {
  const rows = nodes.map(({ id, kind, place, description }) => [
    `  ${id}`,
    `${kind} ${place ?? description ?? ''}`.trimEnd().replaceAll('\n', ' '),
  ]);
  return formatTable(rows)
    .split('\n')
    .map((row, index) => {
      const { id, inner } = nodes[index]!;
      const line = inner ? `${row}\n${formatGraph(inner).replaceAll(/^(?=.)/gm, '    ')}` : row;
      const before = edges.filter(({ to }) => to === id);
      const follows = before.length === 1 && before[0]!.from === nodes[index - 1]?.id && !before[0]!.label;
      if (follows || index === 0) return line;
      const origins = before.map(({ from, label }) => (label ? `${from} (${label})` : from));
      return origins.length === 0 ? `\n${line}` : `\nfrom ${origins.join(', ')}:\n${line}`;
    })
    .join('\n');
}
