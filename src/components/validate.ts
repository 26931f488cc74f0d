import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Component } from '../core/component.ts';
import { schemaOption } from '../core/schema-option.ts';
import { mapMessages, type MapOptions, type QueueSettings } from './map-messages.ts';
import { replace } from './outcome.ts';
import { ValidationError } from './validation-error.ts';

export function validate<T>(
  schema: StandardSchemaV1,
  options: MapOptions<T, unknown> | undefined,
  queue: QueueSettings,
): Component<T> {
  const standard = schemaOption(schema, 'the first argument of validate()')['~standard'];
  function fn(message: T): unknown {
    const result = standard.validate(message);
    return 'then' in result ? result.then(valueOf) : valueOf(result);
  }
  return mapMessages({ kind: 'validate', fn, emit: replace }, options, queue);
}

function valueOf(result: StandardSchemaV1.Result<unknown>): unknown {
  if (!result.issues) return result.value;
  throw new ValidationError(Array.from(result.issues, ({ path = [], message }) => ({ field: fieldOf(path), message })));
}

function fieldOf(path: NonNullable<StandardSchemaV1.Issue['path']>): string {
  return Array.from(path, (segment, index) => {
    const key = typeof segment === 'object' ? segment.key : segment;
    return typeof key === 'number' ? `[${key}]` : `${index > 0 ? '.' : ''}${String(key)}`;
  }).join('');
}
