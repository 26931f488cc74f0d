import type { Component } from '../core/component.ts';
import type { MessageFunction } from './caller.ts';
import { mapMessages, type MapOptions, type QueueSettings } from './map-messages.ts';

export function transform<In, Out>(
  fn: MessageFunction<In, Out>,
  options: MapOptions | undefined,
  queue: QueueSettings,
): Component<In> {
  return mapMessages(
    'transform',
    fn,
    (output, result, _message, origin) => output.push(result, origin),
    options,
    queue,
  );
}
