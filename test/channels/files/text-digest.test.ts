import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LINK, TextDigest } from '../../../channels/files/text-digest.ts';

function digestOf(...pieces) {
  const digest = new TextDigest();
  for (const piece of pieces) digest.update(piece);
  return digest.value;
}

const text = `${'Gebühr '.repeat(3000)}€😀`.repeat(60);

test('a digest does not depend on where the text is cut, and can be taken up at a link', () => {
  const whole = digestOf(text);
  const property = fc.property(fc.nat(text.length), fc.nat(20_000), (cut, length) => {
    expect(digestOf(text.slice(0, cut), text.slice(cut, cut + length), text.slice(cut + length))).toBe(whole);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });

  const first = new TextDigest();
  first.update(text.slice(0, LINK + 5));
  const second = new TextDigest(LINK, first.chain);
  second.update(text.slice(LINK));
  expect(second.value).toBe(whole);
});

test('texts that share their bytes in some encoding have different digests', () => {
  const texts = ['', '\0', '¬', '€', '¬ ', '\u21ac', '\ud83d', '\ud83e', '\ufffd'];
  const digests = texts.flatMap((each) => [digestOf(each), digestOf(each, text), digestOf(text, each, '.')]);
  expect(new Set(digests).size).toBe(digests.length);
});
