import type { FlowGraph, FlowNode } from '../../core/describe-flow.ts';

/** A flow as a Mermaid flowchart. */
export function toMermaid({ nodes, edges }: FlowGraph): string {
  // A stage's own id could be one of Mermaid's words, such as `end`.
  const names = new Map(nodes.map(({ id }, index) => [id, `n${index + 1}`]));
  return [
    'flowchart TD',
    ...nodes.map((node) => `  ${names.get(node.id)}${shapeOf(node)}`),
    ...edges.map(
      ({ from, to, label }) => `  ${names.get(from)} -->${label ? `|${quoted(label)}|` : ''} ${names.get(to)}`,
    ),
  ].join('\n');
}

function shapeOf({ id, kind, place }: FlowNode): string {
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
