import { hash } from 'node:crypto';
import { expect, test } from 'vitest';
import { DigestTable } from '../../../channels/amqp/digest-table.ts';

test.for([50, 700, 20_000])('a table of up to %i digests answers as a Map does, as it grows and shrinks', (count) => {
  const [table, model] = [new DigestTable(), new Map<string, number>()];
  const wrong: number[] = [];
  for (let step = 1; step <= 100_000; step++) {
    const dice = hash('sha1', `${count} ${step}`, 'buffer');
    const which = dice.readUInt32LE() % count;
    // Neighbours differ only in their last character, and so want the same slot.
    const digest = hash('sha1', `${which >> 1}`, 'base64url').slice(0, 15) + (which & 1);
    const number = 2 ** 40 + (dice[4]! % 2);
    if (dice[5]! % 3 === 0) {
      if (table.swap(`..${digest}`, 2, number) !== (model.get(digest) ?? 0)) wrong.push(step);
      model.set(digest, number);
    } else {
      table.remove(digest, 0, number);
      if (model.get(digest) === number) model.delete(digest);
    }
  }
  expect(wrong).toEqual([]);
});
