import { concatMap, type OperatorFunction, pipe, tap } from 'rxjs';
import type { Chunk } from './chunk.ts';
import type { StageContext } from './component.ts';

/** An operator that handles one chunk at a time. While another waits behind it, the lane starts no more, unless it `wantsMore`. */
export function inOrder<In, Out>(
  context: Pick<StageContext, 'limitIntake' | 'roomChanged'>,
  handle: (chunk: Chunk<In>) => Promise<Out>,
  wantsMore?: () => boolean,
): OperatorFunction<Chunk<In>, Out> {
  let pending = 0;
  context.limitIntake(() => (pending < 2 || wantsMore?.() ? Infinity : 0));
  return pipe(
    tap(() => pending++),
    concatMap(handle),
    tap(() => {
      pending--;
      context.roomChanged();
    }),
  );
}
