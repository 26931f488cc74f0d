import { type CheckedJob, checkJob } from '../jobs/trial/check.ts';
import type { FlowGraph } from '../core/describe-flow.ts';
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
  const ending = checked.polling ? 'It polls until it is stopped' : 'It ends with its input';
  return `${checked.job} is valid. ${ending}.\n\n${formatGraph(checked)}`;
}

/** Stages are listed one below the other. A run of them that doesn't follow from the one above is headed by where it does. */
function formatGraph({ nodes, edges }: FlowGraph): string {
  const rows = nodes.map(({ id, kind, place }) => [`  ${id}`, place ? `${kind} ${place.replaceAll('\n', ' ')}` : kind]);
  return formatTable(rows)
    .split('\n')
    .map((line, index) => {
      const before = edges.filter(({ to }) => to === nodes[index]!.id);
      const follows = before.length === 1 && before[0]!.from === nodes[index - 1]?.id && !before[0]!.label;
      if (follows || index === 0) return line;
      const origins = before.map(({ from, label }) => (label ? `${from} (${label})` : from));
      return origins.length === 0 ? `\n${line}` : `\nfrom ${origins.join(', ')}:\n${line}`;
    })
    .join('\n');
}
