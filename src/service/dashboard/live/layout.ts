import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from '@dagrejs/dagre';
import type { FlowEdge } from '../../../core/describe-flow.ts';

export interface Layout {
  width: number;
  height: number;
  isUpright: boolean;
  boxes: Map<string, { left: number; top: number; width: number; height: number }>;
  arrows: { edge: FlowEdge; path: string; middle: Point }[];
}

export interface Shape {
  ids: readonly string[];
  edges: readonly FlowEdge[];
  /** Of each box. */
  height: number;
}

const LYING = { widest: 184, narrowest: 132 };
const UPRIGHT = { widest: 340, narrowest: 140 };
const LABEL = { letter: 7, height: 18 };
const MARGIN = 4;

/** From left to right if that fits the room, and else from top to bottom. */
export function layOut(shape: Shape, room: number): Layout {
  const lying = fitted(shape, room, false);
  return lying.width <= room ? lying : fitted(shape, room, true);
}

function fitted(shape: Shape, room: number, isUpright: boolean): Layout {
  const { widest, narrowest } = isUpright ? UPRIGHT : LYING;
  const wide = laidOut(shape, widest, isUpright);
  if (wide.width <= room) return wide;
  const narrow = laidOut(shape, narrowest, isUpright);
  if (narrow.width >= room) return narrow;
  const share = (room - narrow.width) / (wide.width - narrow.width);
  return laidOut(shape, Math.floor(narrowest + share * (widest - narrowest)), isUpright);
}

function laidOut({ ids, edges, height }: Shape, width: number, isUpright: boolean): Layout {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({ rankdir: isUpright ? 'TB' : 'LR', ranksep: 26, nodesep: 14, marginx: MARGIN, marginy: MARGIN });
  // dagre keeps nodes as an object's keys, where a stage called `constructor` would not be safe.
  const keyOf = (id: string): string => String(ids.indexOf(id));
  for (const id of ids) graph.setNode(keyOf(id), { width, height });
  const drawn = edges.filter(({ from, to }) => ids.includes(from) && ids.includes(to));
  const labels = drawn.map(({ from, to, label }, index) => {
    const size: EdgeLabel = label ? { width: label.length * LABEL.letter, height: LABEL.height, labelpos: 'c' } : {};
    graph.setEdge(keyOf(from), keyOf(to), size, String(index));
    return size;
  });
  layout(graph);

  const centreOf = (id: string): Point => graph.node(keyOf(id)) as Point;
  const side = (id: string, sign: number): Point => {
    const { x, y } = centreOf(id);
    return isUpright ? { x, y: y + (sign * height) / 2 } : { x: x + (sign * width) / 2, y };
  };
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    isUpright,
    boxes: new Map(
      ids.map((id) => [id, { left: centreOf(id).x - width / 2, top: centreOf(id).y - height / 2, width, height }]),
    ),
    arrows: drawn.map((edge, index) => {
      const via = labels[index]!.points!.slice(1, -1);
      const points = [side(edge.from, 1), ...(via.length > 1 || edge.label ? via : []), side(edge.to, -1)];
      return { edge, path: curveThrough(points, isUpright), middle: via[via.length >> 1]! };
    }),
  };
}

function curveThrough(points: Point[], isUpright: boolean): string {
  const parts = points.map(({ x, y }, index) => {
    const from = points[index - 1];
    if (!from) return `M${x},${y}`;
    const half = { x: (from.x + x) / 2, y: (from.y + y) / 2 };
    return isUpright
      ? `C${from.x},${half.y} ${x},${half.y} ${x},${y}`
      : `C${half.x},${from.y} ${half.x},${y} ${x},${y}`;
  });
  return parts.join('');
}
