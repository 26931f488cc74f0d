import type { Component } from '../core/component.ts';
import type { MessageFunction } from './caller.ts';
import { mapMessages, type MapOptions, type QueueSettings } from './map-messages.ts';
import { replace } from './outcome.ts';

export function transform<In, Out>(
  fn: MessageFunction<In, Out>,
  options: MapOptions<In, unknown> | undefined,
  queue: QueueSettings,
): Component<In> {
  return mapMessages({ kind: 'transform', fn, emit: replace }, options, queue);
}
