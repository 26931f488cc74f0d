import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Choice } from './cases.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** A rule of the commit protocol, taken out of the bundle. */
export interface Break {
  what: string;
  edits: [text: string, replacement: string][];
  /** The cases that rely on the rule. */
  choice: Choice;
}

const killsOnly: Choice = { stores: ['sqlite'], sinks: ['sqlite'], shapes: ['load'], faults: [] };

const APPLIED = 'prepared.slice(0, committed)';

/** Breaks of recovery keep the sink's sequence in step, so that Millrace itself notices nothing. */
const IS_SEQUENCE = `([, value]) => value?.startsWith('{"sequence":')`;

export const BREAKS = {
  'never-apply': {
    what: 'recovery drops a prepared record that the sink has committed',
    edits: [[APPLIED, `${APPLIED}.filter(${IS_SEQUENCE})`]],
    choice: killsOnly,
  },
  'always-apply': {
    what: 'recovery applies a prepared record that the sink has not committed',
    edits: [[APPLIED, `prepared.filter((change, at) => at < committed || !(${IS_SEQUENCE})(change))`]],
    choice: { ...killsOnly, sinks: ['postgres'] },
  },
  'apply-both': {
    what: 'of two prepared records, recovery applies the second with the first',
    edits: [[APPLIED, `prepared.filter((change, at) => at < committed || (committed && !(${IS_SEQUENCE})(change)))`]],
    choice: { ...killsOnly, sinks: ['postgres'] },
  },
  'no-prepare': {
    what: 'the sink commits with no prepared record',
    edits: [['if (this.#hasMarker) await this.#waitFor(', 'if (false) await this.#waitFor(']],
    choice: killsOnly,
  },
  'two-commits': {
    what: 'results commit apart from their checkpoint',
    edits: [
      [
        '{ changes, results: ledger.results });',
        '{ changes: [], results: ledger.results }); await this.#run.store.lanes.commit(this.#fence, { changes });',
      ],
    ],
    choice: { ...killsOnly, sinks: ['results'] },
  },
  'append-again': {
    what: "recovery writes a file's last chunk at its end, and not in its place",
    edits: [['if (receipt) await committed(receipt);', 'if (receipt) await committed({ ...receipt, offset: size });']],
    choice: { ...killsOnly, sinks: ['file'], shapes: ['polling'] },
  },
  'no-fence': {
    what: 'the store takes commits from an owner that has lost its lease',
    edits: [['AND token = :token`)', 'AND token >= :token`)']],
    choice: { ...killsOnly, stores: ['postgres'], sinks: ['results'], faults: ['pause'] },
  },
} satisfies Record<string, Break>;

/** Copies the built package, with the flow module, so that neither a break nor a new build touches the other. */
export function copyBundle(folder: string, edits: Break['edits']): void {
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(folder, name), { recursive: true });
  cpSync(join(ROOT, 'scripts/torture/job.js'), join(folder, 'job.js'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const files = readdirSync(join(folder, 'dist'))
    .filter((name) => name.endsWith('.js'))
    .map((name) => join(folder, 'dist', name));
  for (const [text, replacement] of edits) {
    const found = files.filter((path) => readFileSync(path, 'utf8').includes(text));
    if (found.length === 0) throw new Error(`a break needs mending, as the bundle no longer has this: ${text}`);
    for (const file of found) writeFileSync(file, readFileSync(file, 'utf8').replace(text, replacement));
  }
}
