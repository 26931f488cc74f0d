import { slice } from '../../core/chunk.ts';
import { map } from 'rxjs';
import type { Component } from '../../core/component.ts';
import { countMessages } from '../../core/origin.ts';
import { setAside, withNotesFor } from './outlets.ts';

/** Gives each branch every message. A tap also passes them on. Each branch's queue stores them, and so makes its own copies. */
export function copy(kind: 'multicast' | 'tap', name: string | undefined): Component {
  return {
    kind,
    name,
    keepsShape: true,
    copies: true,
    operator: (context) =>
      map((chunk) => {
        const { ledger } = chunk;
        const { branches, onward } = context.outlets!;
        // A list that no later stage has, so that queues which get the same one may take it to be unchanged.
        const given = slice(chunk, 0);
        for (const { id, aggregated } of branches) setAside(context, ledger, id, withNotesFor(aggregated, given));
        const copies = kind === 'tap' ? branches.length : branches.length - 1;
        ledger.countsOf(context.id).created += copies * countMessages(chunk.origins);
        const { values = [], origins = [] } = kind === 'tap' ? withNotesFor(onward, chunk) : {};
        return { values, origins, ledger };
      }),
  };
}
