import type { Component } from '../core/component.ts';
import type { MessageFunction } from './caller.ts';
import { mapMessages, type MapOptions, type QueueSettings } from './map-messages.ts';

export function filter<T>(
  keep: MessageFunction<T, unknown>,
  options: MapOptions | undefined,
  queue: QueueSettings,
): Component<T> {
  return mapMessages(
    'filter',
    keep,
    (output, kept, message, origin) => (kept ? output.push(message, origin) : output.filter(origin)),
    options,
    queue,
  );
}
