import { RowsRefusedError, type Sink, type Source } from 'millrace';
import { type Check, memorySink, memorySource, type SampleRecord, sinkChecks, sourceChecks } from 'millrace/testing';
import { describe, expect, test } from 'vitest';

/** The name of each check that fails, with its message. */
async function failuresOf(checks: Check[]) {
  const failures: string[] = [];
  for (const { name, run } of checks) await run().catch((error) => failures.push(`${name} → ${error.message}`));
  return failures;
}

describe('sourceChecks', () => {
  /** A source over a list, with one thing wrong. */
  const flawed = (flaw: string) => (records: SampleRecord[]) => {
    const source: Source<SampleRecord, { at: number }> = {
      identity: flaw === 'secret' ? 'https://user:password@localhost/list' : 'list',
      ...(flaw === 'fingerprint' && { fingerprint: async () => 'always the same' }),
      async openReader(_context, start) {
        let at = flaw === 'restarts' || flaw === 'consumes' ? 0 : (start?.at ?? 0);
        if (flaw === 'off by one' && start) at++;
        const [opened, reused, known] = [at, { at }, records.length];
        return {
          async read(max) {
            const end = Math.min(at + (flaw === 'ignores max' ? 5 : max), flaw === 'snapshot' ? known : Infinity);
            const values = flaw === 'consumes' ? records.splice(0, max) : records.slice(at, end);
            if (values.length === 0) return 'end';
            const keys = values.map(({ id }, index) => (flaw === 'keys' ? at - opened + index : id));
            reused.at = at += values.length;
            const position = flaw === 'reuses' ? reused : flaw === 'unstorable' ? { at, next: () => {} } : { at };
            return { values, keys, position, fingerprint: 'always the same' };
          },
          close() {},
        };
      },
    };
    return { source, add: (more) => records.push(...more) };
  };

  test.each([false, true])('pass a sound source (polling: %s)', async (polling) => {
    expect(await failuresOf(sourceChecks({ create: flawed('none'), polling }))).toEqual([]);
    const create = (records) => ({ source: memorySource<SampleRecord>(records), add: (more) => records.push(...more) });
    expect(await failuresOf(sourceChecks({ create, polling }))).toEqual([]);
  });

  test.each([
    ['ignores max', /^gives each record once.* → read\(1\) gave 3 records/],
    ['restarts', /^resumes after each committed page → .*5 missing.*6 repeated/],
    ['off by one', /^loses and repeats nothing in a job that keeps crashing → .*missing/],
    ['reuses', /a page's position changed when the next page was read/],
    ['unstorable', /a page's position and state must be plain data/],
    ['keys', /each record must have a key of its own/],
    ['consumes', /^gives again what was read but not committed.* → .*missing/],
    ['consumes', /^takes nothing away in a dry run → after a dry run: 5 missing/],
    ['fingerprint', /fingerprint\(\) gives the same for other records/],
    ['secret', /has a secret in it: https:\/\/user:\*\*\*@/],
  ])('catch a source with the flaw "%s"', async (flaw, message) => {
    expect(await failuresOf(sourceChecks({ create: flawed(flaw) }))).toContainEqual(expect.stringMatching(message));
  });

  test('catch a polling source that misses new records', async () => {
    expect(await failuresOf(sourceChecks({ create: flawed('snapshot'), polling: true }))).toEqual([
      expect.stringMatching(/^finds records that are added.* → after records were added to an idle source: 3 missing/),
    ]);
  });
});

describe('sinkChecks', () => {
  const bad = { id: 0, name: 'bad' };

  /** A sink with markers, with one thing wrong. */
  const flawed = (flaw: string) => () => {
    const rows: SampleRecord[] = [];
    const markers = new Map<string, { token: number; sequence: number }>();
    const sink: Sink<SampleRecord, void> = {
      identity: 'list',
      forget: async ({ token }) => {
        for (const marker of markers.values())
          Object.assign(marker, flaw === 'remembers' ? {} : { token, sequence: 0 });
      },
      async openWriter({ lane, token }) {
        const name = flaw === 'one marker' ? '' : lane;
        if (!markers.has(name) || flaw === 'volatile') markers.set(name, { token, sequence: 0 });
        const marker = markers.get(name)!;
        marker.token = flaw === 'lowers token' ? token : Math.max(marker.token, token);
        return {
          ...(flaw !== 'no marker' && { marker: marker.sequence }),
          async commit(given, sequence) {
            if (marker.token !== token && flaw !== 'no fence') throw new Error('fenced');
            const index = given.findIndex(({ id }) => id === bad.id);
            if (index >= 0 && flaw === 'half commits') rows.push(...given.slice(0, index));
            if (index >= 0) throw new RowsRefusedError([{ index, error: new Error('bad') }]);
            rows.push(...(flaw === 'drops' ? given.slice(0, 50) : given));
            marker.sequence = sequence;
          },
          close(complete) {
            if (complete && flaw === 'closes twice') rows.push(...(markers.has('closed') ? rows : []));
            if (complete) markers.set('closed', marker);
          },
        };
      },
    };
    return { sink, read: () => rows };
  };

  test.each([false, true])('pass a sound sink (polling: %s)', async (polling) => {
    expect(await failuresOf(sinkChecks({ create: flawed('none'), bad, polling }))).toEqual([]);
    const create = () => {
      const rows: SampleRecord[] = [];
      return { sink: memorySink<SampleRecord>('list', { accept: (more) => rows.push(...more) }), read: () => rows };
    };
    expect(await failuresOf(sinkChecks({ create, polling }))).toEqual([]);
  });

  test('let a sink with no marker promise each record at least once', async () => {
    expect(await failuresOf(sinkChecks({ create: flawed('no marker'), delivery: 'at least once' }))).toEqual([]);
  });

  test.each([
    ['drops', /^writes each record → .*100 missing/],
    ['no marker', /^has each record once after a crash at any step → after a crash at step \d+: 2 repeated/],
    ['volatile', /after 1 commits, marker and readMarker\(\) give \[ 0, undefined \]/],
    ['no fence', /^shows nothing from a writer that has been taken over → .*4 unexpected/],
    ['lowers token', /an older writer kept the newest from committing/],
    ['one marker', /another job's lane must have a marker of its own/],
    ['half commits', /^refuses a bad record, and writes the others → .*2 repeated/],
    ['closes twice', /^may be told twice that the job has ended → .*3 repeated/],
    ['remembers', /after forget\(\), the marker must be 0/],
  ])('catch a sink with the flaw "%s"', async (flaw, message) => {
    expect(await failuresOf(sinkChecks({ create: flawed(flaw), bad }))).toContainEqual(expect.stringMatching(message));
  });
});
