// Makes input for flows/day-end.ts: `jiti scripts/day-end-input.ts FOLDER [ENTRIES] [BREAKS_OF_EACH_KIND] [SEED]`.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export interface DaySize {
  entries: number;
  /** How many entries have each of the six faults. */
  faults: number;
  seed?: number;
}

const FAULTS = ['unpaid', 'unbooked', 'a cent off', 'paid twice', 'booked twice', 'no reference'] as const;

const MEMOS = ['Invoice #', '# thank you', '"Order #, second reminder"', '"Rent\nref. #"'];

/** Writes a made-up statement.csv and ledger.csv, and returns the lines that breaks.csv must have, in no order. */
export function writeDay(folder: string, { entries, faults, seed = 1 }: DaySize): string[] {
  const isPossible = [entries, faults, seed].every((n) => Number.isSafeInteger(n) && n >= 0);
  if (!isPossible || faults * FAULTS.length > entries)
    throw new RangeError(`the sizes must be whole numbers, with at least ${FAULTS.length} entries for each fault`);
  const below = randomFrom(seed);
  const planted = new Map<number, (typeof FAULTS)[number]>();
  while (planted.size < faults * FAULTS.length) {
    const entry = below(entries);
    if (!planted.has(entry)) planted.set(entry, FAULTS[planted.size % FAULTS.length]!);
  }

  const [ledger, statement, breaks]: [string[], string[], string[]] = [[], [], []];
  let sum = 0n;
  for (let entry = 0; entry < entries; entry++) {
    const fault = planted.get(entry);
    const account = `AC${String(below(5000)).padStart(4, '0')}`;
    const reference = `R${String(entry).padStart(9, '0')}`;
    // A float can't tell the wrong amounts from the right ones.
    const cents = BigInt(below(2_000_000) - 500_000) + (fault === 'a cent off' ? 10n ** 17n : 0n);
    const paidCents = fault === 'a cent off' ? cents + 1n : cents;
    const memo = fault === 'no reference' ? 'See our letter' : MEMOS[below(MEMOS.length)]!.replace('#', reference);
    const bookings = fault === 'unbooked' ? 0 : fault === 'booked twice' ? 2 : 1;
    const payments = fault === 'unpaid' ? 0 : fault === 'paid twice' ? 2 : 1;
    const isDuplicate = bookings + payments > 2;

    for (let n = 0; n < bookings; n++) {
      // The ledger leaves out zeros at the end, and the bank doesn't.
      const line = `${account},${reference},${decimal(cents).replace(/\.?0{1,2}$/, '')}`;
      ledger.push(line);
      if (fault) breaks.push(`${isDuplicate ? 'duplicate' : 'not at the bank'},${line}`);
    }
    for (let n = 0; n < payments; n++) {
      // The bank has an order of its own.
      const at = below(statement.push(''));
      statement[statement.length - 1] = statement[at]!;
      statement[at] = `${account},${memo},${decimal(paidCents)}`;
      sum += paidCents;
      const found = `${account},${fault === 'no reference' ? '' : reference},${decimal(paidCents)}`;
      if (fault) breaks.push(`${isDuplicate ? 'duplicate' : 'not in the ledger'},${found}`);
    }
  }

  const trailer = `TOTAL,${statement.length},${decimal(sum)}`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'ledger.csv'), ['account,reference,amount', ...ledger, ''].join('\n'));
  writeFileSync(join(folder, 'statement.csv'), ['account,memo,amount', ...statement, trailer, ''].join('\n'));
  return breaks;
}

function decimal(cents: bigint): string {
  const digits = String(cents < 0n ? -cents : cents).padStart(3, '0');
  return `${cents < 0n ? '-' : ''}${digits.slice(0, -2)}.${digits.slice(-2)}`;
}

/** Gives whole numbers below a limit, by the Park-Miller generator. */
function randomFrom(seed: number): (limit: number) => number {
  let state = (seed % 2_147_483_646) + 1;
  return (limit) => (state = (state * 48_271) % 2_147_483_647) % limit;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const [folder = 'day', entries = '10000', faults = '3', seed = '1'] = process.argv.slice(2);
  const breaks = writeDay(folder, { entries: Number(entries), faults: Number(faults), seed: Number(seed) });
  console.log(`${folder} has ${entries} entries, and ${breaks.length} breaks to be found`);
}
