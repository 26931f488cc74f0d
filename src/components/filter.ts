import type { Component } from '../core/component.ts';
import type { MessageFunction } from './caller.ts';
import { mapMessages, type MapOptions, type QueueSettings } from './map-messages.ts';
import type { Emit } from './outcome.ts';

const emit: Emit<unknown, unknown> = (output, kept, message, origin) =>
  kept ? output.push(message, origin) : output.filter(origin);

export function filter<T>(
  fn: MessageFunction<T, unknown>,
  options: MapOptions<T, unknown> | undefined,
  queue: QueueSettings,
): Component<T> {
  return mapMessages({ kind: 'filter', fn, emit, portable: Boolean }, options, queue);
}
