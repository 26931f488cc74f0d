import type { PlanGraph, PlanNode } from './describe-plan.ts';

/** A flow or a plan as a Mermaid flowchart. A step's flow is drawn inside it. */
export function toMermaid(graph: PlanGraph): string {
  return ['flowchart TD', ...linesOf(graph, 'n')].join('\n');
}

function linesOf({ nodes, edges }: PlanGraph, prefix: string): string[] {
  // A stage's own id could be one of Mermaid's words, such as `end`.
  const names = new Map(nodes.map(({ id }, index) => [id, `${prefix}${index + 1}`]));
  const draw = (node: PlanNode): string[] => {
    const name = names.get(node.id)!;
    if (!node.inner) return [name + shapeOf(node)];
    return [`subgraph ${name}[${quoted(node.id)}]`, '  direction LR', ...linesOf(node.inner, `${name}n`), 'end'];
  };
  return [
    ...nodes.flatMap(draw),
    ...edges.map(
      ({ from, to, label }) => `${names.get(from)} -->${label ? `|${quoted(label)}|` : ''} ${names.get(to)}`,
    ),
  ].map((line) => `  ${line}`);
}

function shapeOf({ id, kind, place }: PlanNode): string {
  if (kind === 'branch') return `{${quoted(id)}}`;
  if (place !== undefined) return `[(${quoted(`${kind} ${place}`)})]`;
  return `[${quoted(id.includes(kind) ? id : `${id} (${kind})`)}]`;
}

/**
 * Between quotes Mermaid still reads HTML, Markdown, icons, formulas and directives, so all but plain characters become
 * its entity codes.
 */
function quoted(text: string): string {
  return `"${text.replaceAll(/[^\p{L}\p{N} ,./()'_-]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, (character) => `#${character.codePointAt(0)};`)}"`;
}
