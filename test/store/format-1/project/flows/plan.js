import { branch, from, job, read, results, sequence, step, task } from 'millrace';
import { csv, sql } from 'millrace/channels';
import { isBeforeKill, stallIf } from './_before-kill.js';

const bytes = Buffer.from(['id', 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, ''].join('\n'));

/** The store has only a digest of where partitions read, so a local file would tie the fixture to one folder. */
const place = { identity: 'memory:', read: async () => ({ blocks: [bytes], size: bytes.length }) };

export default job({
  name: 'plan',
  build: () => {
    const began = task('began', () => (isBeforeKill ? 'before' : 'after'));
    const entries = step(
      'entries',
      read(csv({ place, path: 'entries.csv' }, { columns: { id: 'integer' } }), {
        chunk: 2,
        partitions: { count: 3, threads: 1 },
      })
        .transform((entry) => stallIf(entry.id > 16).then(() => entry))
        .write(sql('sqlite:shop.db').table('entries')),
    );
    const report = step('report', ({ outcome }) =>
      read(from([[outcome(began).value, outcome(entries).written]])).write(results('plan')),
    );
    return sequence(
      began,
      branch('way', () => isBeforeKill, { true: sequence(entries, report), false: sequence() }),
    );
  },
});
