import { RefusedError } from '../../core/errors.ts';
import { show } from '../../core/show.ts';
import type { Draft } from '../draft.ts';
import type { Flow } from '../flow.ts';

export class FlowBase<T, Open extends unknown[]> {
  protected readonly draft: Draft;
  /** Never set. They make the compiler tell flows with different messages or open splits apart. */
  declare readonly open?: Open;
  declare readonly message?: T;

  constructor(draft: Draft) {
    this.draft = draft;
  }

  protected next<U, NextOpen extends unknown[]>(draft: Draft): Flow<U, NextOpen> {
    return new (this.constructor as typeof Flow)(draft);
  }

  protected draftOf(flow: unknown, label: string = 'the other input'): Draft {
    if (flow instanceof FlowBase) return flow.draft;
    throw new RefusedError(`${label} must be a flow with no sink, such as read(source), but it is ${show(flow)}`);
  }
}

/** A flow whose last stage calls a function for each `Given`, so that `onError` can follow. */
export type Fallible<Given, T, Open extends unknown[]> = Flow<T, Open> & { readonly given?: [Given] };
