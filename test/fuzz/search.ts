// Runs on a thread that parsers.test.ts watches, and tells it of each input before it is parsed.
import assert from 'node:assert/strict';
import { parentPort, workerData } from 'node:worker_threads';
import fc from 'fast-check';
import type { Target } from './target.ts';
import { TARGETS } from './targets/index.ts';

const { name, seed, runs } = workerData;
const target: Target = TARGETS[name];
const { longest = 500_000 } = target;

const OWN_ERRORS = ['RefusedError', 'RecordError', 'FatalError', target.alsoThrows];
const STRANGERS = ['', ' ', '\t', '\n', '\0', '"', '\\', '-', '0', '9', '\ud800', '😀', '٣', 'İ', '__proto__'];

const piece = fc.oneof(
  { weight: 3, arbitrary: fc.constantFrom(...target.pieces) },
  { weight: 1, arbitrary: fc.constantFrom(...STRANGERS) },
);
const edit = fc.record({ at: fc.nat(999), cut: fc.nat(3), put: piece });
const text = target.valid.map(([valid]) => valid);

function edited(before: string, { at, cut, put }) {
  const start = at % (before.length + 1);
  return before.slice(0, start) + put + before.slice(start + cut);
}

async function tryOut(input: string, shown = JSON.stringify(input)) {
  parentPort!.postMessage(shown);
  try {
    const value = await target.parse(input);
    return value === undefined ? undefined : { value };
  } catch (error) {
    const { name: kind, message } = error as Error;
    if (!OWN_ERRORS.includes(kind) || message.length > 5000) throw error;
    return undefined;
  }
}

async function expectSound(input: string, shown?: string) {
  const accepted = await tryOut(input, shown);
  if (accepted) await target.check(input, accepted.value);
}

await fc.assert(
  fc.asyncProperty(target.valid, async ([input, value]) => {
    assert.deepEqual((await tryOut(input))?.value, value);
    await expectSound(input);
  }),
  { seed, numRuns: runs },
);

const damaged = fc.oneof(
  fc.tuple(text, fc.array(edit, { minLength: 1, maxLength: 3 })).map(([valid, edits]) => edits.reduce(edited, valid)),
  fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join('')),
);
await fc.assert(
  fc.asyncProperty(damaged, (input) => expectSound(input)),
  { seed, numRuns: 3 * runs },
);

await fc.assert(
  fc.asyncProperty(text, edit, fc.option(piece, { freq: 2 }), piece, (valid, change, second, last) => {
    const unit = change.put + (second ?? '') || ' ';
    const [run, shown] = [unit.repeat(longest / unit.length), `‹${unit}›…`];
    const withRun = (put: string) => edited(valid, { ...change, put: put + last });
    return expectSound(withRun(run), JSON.stringify(withRun(shown)));
  }),
  { seed, numRuns: Math.ceil(runs / 20), endOnFailure: true },
);
