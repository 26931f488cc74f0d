import type { Component } from '../core/component.ts';
import type { Rate } from '../throttle/rate.ts';
import { mapMessages } from './map-messages.ts';

/** Passes messages on no faster than the rate. */
export function throttle(rate: Rate[]): Component {
  const pass = (message: unknown): unknown => message;
  return mapMessages('throttle', pass, (output, _result, message, origin) => output.push(message, origin), undefined, {
    rate,
  });
}
