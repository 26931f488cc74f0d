export interface ScalingRule {
  min: number;
  max: number;
  growAbove: number;
  shrinkBelow: number;
  /** The least time between two changes, in milliseconds. */
  cooldown: number;
}

export interface Load {
  depth: number;
  /** Whether the consumers have been waiting for a rate limit or an outage, so that more would only wait too. */
  heldUp: boolean;
  /** Messages that have left the queue, but wait at a throttle for their turn. They will need the consumers. */
  throttled?: number;
}

/** Doubles above the upper threshold, halves below the lower one, and holds between them. */
export function nextConsumerCount(current: number, { depth, heldUp, throttled = 0 }: Load, rule: ScalingRule): number {
  if (depth > rule.growAbove && !heldUp) return Math.min(rule.max, current * 2);
  if (depth + throttled < rule.shrinkBelow) return Math.max(rule.min, Math.floor(current / 2));
  return current;
}
