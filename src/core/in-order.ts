import { concatMap, type OperatorFunction, pipe, tap } from 'rxjs';
import type { Chunk } from './chunk.ts';
import type { StageContext } from './component.ts';

/** An operator that handles one chunk at a time. While another waits behind it, the lane starts no more. */
export function inOrder<In, Out>(
  context: Pick<StageContext, 'limitIntake' | 'roomChanged'>,
  handle: (chunk: Chunk<In>) => Promise<Out>,
): OperatorFunction<Chunk<In>, Out> {
  let pending = 0;
  context.limitIntake(() => (pending < 2 ? Infinity : 0));
  return pipe(
    tap(() => pending++),
    concatMap(handle),
    tap(() => {
      pending--;
      context.roomChanged();
    }),
  );
}
