import { decode, encode } from '../../core/codec.ts';
import { getValue, pagesUnder, removeUnder } from '../../core/keyspace.ts';
import type { Store } from '../../core/store.ts';
import { letterKeys, type LetterTally } from '../../engine/dead-letter.ts';
import type { Change } from '../../engine/delivery.ts';
import { inTurn } from './turn.ts';

/** Removes all that is kept of the letters of these instances, and of their steps and partitions. None may be running. */
export async function forgetDeadLetters(store: Store, job: string, instances: Iterable<string>): Promise<void> {
  const { state } = store;
  for (const instance of instances) {
    const tallies = letterKeys.tallies(job, instance);
    if ((await state.scan({ from: tallies, to: `${tallies}\x7f` }, 1)).length === 0) continue;
    await inTurn(store, job, async (commit) => {
      await removeUnder(state, letterKeys.replays(instance), commit);
      await removeUnder(state, letterKeys.rounds(instance), commit);
      await removeUnder(state, letterKeys.index(job, instance), (removals) =>
        commit(
          removals.flatMap((removal): Change[] => [
            removal,
            [letterKeys.letter(job, removal[0].split('/').at(-1)!), undefined],
          ]),
        ),
      );
      let made = (await getValue<number>(state, letterKeys.madeBefore(job))) ?? 0;
      for await (const page of pagesUnder(state, tallies)) {
        for (const { value } of page) made += (decode(value) as LetterTally).made;
        await commit([...page.map(({ key }): Change => [key, undefined]), [letterKeys.madeBefore(job), encode(made)]]);
      }
    });
  }
}
