import type { ComponentChildren, VNode } from 'preact';
import { useId, useMemo, useRef } from 'preact/hooks';
import type { FlowEdge, FlowNode } from '../../../core/describe-flow.ts';
import { withoutFolders } from '../text/format.ts';
import type { Tone } from '../ui/tone.ts';
import { useWidth } from '../ui/use-width.ts';
import { layOut } from './layout.ts';

interface Props<Node> {
  nodes: readonly Node[];
  edges: readonly FlowEdge[];
  /** What a box shows below the stage's name, and the tone that makes it stand out. */
  detailOf?: (node: Node) => { content: ComponentChildren; tone?: Tone | undefined };
}

/** A flow's stages as boxes, which are a list to a screen reader, and the ways between them as arrows. */
export function Diagram<Node extends FlowNode>({ nodes, edges, detailOf }: Props<Node>): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const room = useWidth(frame);
  const arrowhead = useId();
  const ids = nodes.map(({ id }) => id);
  const drawing = useMemo(
    () => (room > 0 ? layOut({ ids, edges, height: detailOf ? 92 : 56 }, room) : undefined),
    [JSON.stringify([ids, edges]), room],
  );
  return (
    <div ref={frame} class="diagram">
      {drawing && (
        <div style={pixels({ width: drawing.width, height: drawing.height })}>
          <svg width={drawing.width} height={drawing.height} aria-hidden="true">
            <marker id={arrowhead} viewBox="0 0 6 6" refX="6" refY="3" markerWidth="5" markerHeight="5" orient="auto">
              <polygon points="0,0 6,3 0,6" />
            </marker>
            {drawing.arrows.map(({ edge, path, middle }) => (
              <g key={`${edge.from} ${edge.to} ${edge.label}`}>
                <path d={path} marker-end={`url(#${arrowhead})`} />
                {edge.label && <text {...middle}>{edge.label}</text>}
              </g>
            ))}
          </svg>
          <ol aria-label="Stages">
            {nodes.map((node) => {
              const { content, tone } = detailOf?.(node) ?? {};
              return (
                <li key={node.id} class="stage" data-tone={tone} style={pixels(drawing.boxes.get(node.id)!)}>
                  <strong class="one-line" title={node.id}>
                    {nameOf(node)}
                  </strong>
                  <small class="one-line muted" title={node.place}>
                    {withoutFolders(node.place ?? node.kind)}
                  </small>
                  {content}
                </li>
              );
            })}
          </ol>
        </div>
      )}
    </div>
  );
}

/** An id in a branch begins with the way to it, which the arrows already show. */
function nameOf({ id, kind }: FlowNode): string {
  const last = id.split('.').at(-1)!;
  return last.startsWith(kind) ? last : id;
}

function pixels(sizes: Record<string, number>): Record<string, string> {
  return Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, `${size}px`]));
}
