import { env } from 'millrace';

const NAMES = Array.from({ length: Number(env('NAMES')) }, (_, index) => `listed person number ${index * 7919}`);

/** The edit distance between two texts. */
function distance(a, b) {
  const row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    let corner = row[0];
    row[0] = i;
    for (let j = 1; j <= b.length; j++) {
      const cost = Math.min(row[j] + 1, row[j - 1] + 1, corner + (a[i - 1] === b[j - 1] ? 0 : 1));
      corner = row[j];
      row[j] = cost;
    }
  }
  return row[b.length];
}

/** Compares a text with each name on a watch list. */
export function isUnlisted(text) {
  return NAMES.every((name) => distance(text, name) > 2);
}
