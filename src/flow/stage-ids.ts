import type { Component } from '../core/component.ts';
import { isWrite, READ } from '../core/counts.ts';
import { RefusedError } from '../core/errors.ts';
import { type Outline, outlinesIn } from './outline.ts';

/**
 * Gives out the ids under which state is kept. An id is a stage's name, or else its kind and ordinal within a scope: a
 * branch, or what follows a later source. Named stages take no ordinal, so adding one renumbers nothing.
 */
export class StageIds {
  readonly #names: Set<string | undefined>;
  readonly #taken = new Set<string>();

  constructor(outline: Outline) {
    this.#names = new Set(
      outlinesIn(outline).flatMap(({ head, steps, discards = [] }) => [
        ...discards,
        'start' in head ? head.start.name : 'source' in head ? head.name : head.queue.dequeue.name,
        ...steps.map((step) => ('branches' in step ? step.component : step).name),
      ]),
    );
  }

  ofInput(name: string | undefined): string {
    if (name !== undefined) return this.#named(name, 'source');
    return this.#firstFree((ordinal) => (ordinal === 1 ? READ : `${READ}-${ordinal}`));
  }

  ofStage(scope: string, { kind, name }: Component): string {
    if (name !== undefined) return this.#named(name, kind);
    return this.#firstFree((ordinal) => scoped(scope, `${kind}-${ordinal}`));
  }

  /** For what a scope has only one of. */
  fixed(scope: string, what: string, name?: string): string {
    if (name !== undefined) return this.#named(name, what);
    return this.#take(scoped(scope, what), 'stage');
  }

  has(id: string): boolean {
    return this.#taken.has(id);
  }

  #named(name: string, kind: string): string {
    if (isWrite(name) || (name === READ && kind !== 'source')) throw taken(name, kind);
    return this.#take(name, kind);
  }

  #firstFree(idOf: (ordinal: number) => string): string {
    let ordinal = 1;
    while (this.#taken.has(idOf(ordinal)) || this.#names.has(idOf(ordinal))) ordinal++;
    return this.#take(idOf(ordinal), 'stage');
  }

  #take(id: string, kind: string): string {
    if (this.#taken.has(id)) throw taken(id, kind);
    this.#taken.add(id);
    return id;
  }
}

export function scoped(scope: string, id: string): string {
  return scope === '' ? id : `${scope}.${id}`;
}

function taken(id: string, kind: string): RefusedError {
  return new RefusedError(
    `the name '${id}' is taken by another stage of the flow. Give this ${kind} a name of its own`,
  );
}
