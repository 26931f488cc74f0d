import { map } from 'rxjs';
import type { Sink } from '../core/channel.ts';
import { encode } from '../core/codec.ts';
import type { Component } from '../core/component.ts';
import { RecordError } from '../core/errors.ts';
import { keys } from '../core/keyspace.ts';
import { option } from '../core/options.ts';
import { StageOutput } from '../core/stage-output.ts';

export interface ResultsOptions {
  /** How many results to keep. Default 100,000. */
  max?: number;
  /** How many bytes of them to keep. Default 256 MiB. */
  maxBytes?: number;
}

/** A sink inside the store. It commits with its chunk's state, so it needs no marker. */
export interface StoreSink<T> {
  readonly identity: string;
  readonly component: Component<T>;
  /** Never set. It makes the compiler check what is written. */
  readonly accepts?: (message: T) => void;
}

export function isSink(sink: unknown): sink is Sink<unknown> | StoreSink<unknown> {
  return typeof sink === 'object' && sink !== null && ('component' in sink || 'openWriter' in sink);
}

const resultsOptions = option.object({
  max: option.withDefault(option.wholeNumber(1), 100_000),
  maxBytes: option.withDefault(option.wholeNumber(1), 256 * 1024 * 1024),
});

/** A capped collection: when it is full, each new result pushes the oldest out. */
export function results<T = unknown>(name: string, options?: ResultsOptions): StoreSink<T> {
  option.name(name, 'the first argument of results()');
  const cap = resultsOptions(options, `results('${name}')`);

  function encodeResult(value: unknown): string {
    const text = encode(value);
    if (Buffer.byteLength(text) <= cap.maxBytes) return text;
    throw new RecordError(
      `the result takes ${Buffer.byteLength(text)} bytes, more than all of results('${name}') may (maxBytes: ${cap.maxBytes})`,
    );
  }

  const operator: Component<T>['operator'] = (context) =>
    map(({ values, origins, ledger }, chunks) => {
      if (chunks === 0) ledger.changes.set(keys.resultNames + name, encode(name));
      const written = new StageOutput<string>(context, ledger);
      for (const [index, origin] of origins.entries()) {
        try {
          written.push(encodeResult(values[index]), origin);
        } catch (error) {
          written.fail(values[index], origin, error, index);
        }
      }
      if (written.values.length > 0) ledger.results.push({ name, cap, values: written.values });
      return written;
    });
  return {
    identity: `the results '${name}'`,
    component: { kind: 'results', results: { name, cap }, operator },
  };
}
