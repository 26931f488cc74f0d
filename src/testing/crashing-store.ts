import type { Store } from '../core/store.ts';

export interface CrashingStore extends Store {
  readonly hasCrashed: boolean;
}

/**
 * A store whose process dies at a chosen step: from then on nothing commits. The moments just before and just after each
 * store commit are the steps. A sink commits between two of them, so they are all the steps of the commit protocol.
 */
export function crashingStore(store: Store, crashAt: number): CrashingStore {
  let steps = 0;
  function step(): void {
    if (steps++ >= crashAt) throw new Error(`crashed at step ${crashAt}`);
  }
  return {
    ...store,
    get hasCrashed() {
      return steps > crashAt;
    },
    lanes: {
      ...store.lanes,
      async commit(fence, commit) {
        step();
        await store.lanes.commit(fence, commit);
        step();
      },
    },
  };
}
