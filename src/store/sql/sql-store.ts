import { setImmediate } from 'node:timers/promises';
import { decode } from '../../core/codec.ts';
import { keys as keyspace, scanValues } from '../../core/keyspace.ts';
import type { Commit, Lanes, Records, ResultsAppend, State, Store } from '../../core/store.ts';
import type { SqlDatabase, Step } from './sql-database.ts';
import { LEASES_SWEPT_AT_ONCE } from './statements.ts';

/** The store on SQLite or PostgreSQL. */
export function sqlStore(db: SqlDatabase): Store {
  const { location, durable } = db;
  const state = stateIn(db);
  return {
    location,
    durable,
    lanes: lanesIn(db),
    state,
    records: recordsIn(db),
    results: {
      location,
      names: () => scanValues(state, keyspace.resultNames),
      async read(name, after, limit) {
        const rows = await db.readBounded(['readResults', { name, after, limit }]);
        return rows.map(([sequence, value]) => ({ sequence: Number(sequence), value: decode(value as string) }));
      },
    },
    close: () => db.close(),
  };
}

function lanesIn(db: SqlDatabase): Lanes {
  return {
    async holding(name) {
      const [row] = await db.read(['holding', { name }]);
      if (!row) return undefined;
      const expiresAt = Number(row[2]);
      return { token: Number(row[0]), holder: row[1] as string, expiresAt, expired: expiresAt <= Number(row[3]) };
    },
    async acquire(name, holder, ttl, replacing = 0) {
      // If a power cut ends the holder too, the next token follows the clock.
      const [taken] = await db.write([['acquire', { name, holder, ttl, replacing }]], 'host');
      return taken!.rows.map(([token]) => Number(token))[0];
    },
    async renew(fences, ttl) {
      if (fences.length === 0) return true;
      const values = { names: fences.map(({ name }) => name), tokens: fences.map(({ token }) => token), ttl };
      const [renewed] = await db.write([['renew', values]], 'crash');
      return renewed!.count === fences.length;
    },
    async release({ name, token }) {
      // A lease whose release is lost expires.
      await db.write([['release', { name, token }]], 'crash');
    },
    async sweep(before) {
      for (let from = ''; ; await setImmediate()) {
        const [swept] = await db.write([['sweepLeases', { from, before }]], 'crash');
        const names = swept!.rows.map(([name]) => name as string);
        if (names.length < LEASES_SWEPT_AT_ONCE) return;
        from = names.toSorted().at(-1)!;
      }
    },
    async commit({ name, token }, { changes, results = [], isFleeting }) {
      // All take their turns at collections in one order, or they would deadlock.
      const appends = results.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
      const steps: Step[] = [['hold', { name, token }], ...changeSteps(changes), ...appends.flatMap(appendSteps)];
      await db.write(steps, isFleeting ? 'host' : 'nothing');
    },
  };
}

function changeSteps(changes: Commit['changes']): Step[] {
  const [keys, texts, deleted]: [string[], string[], string[]] = [[], [], []];
  // The last change of a key wins.
  const latest: Commit['changes'] = changes instanceof Map ? changes : new Map(changes);
  for (const [key, text] of latest) {
    if (text === undefined) deleted.push(key);
    else {
      keys.push(key);
      texts.push(text);
    }
  }
  const steps: Step[] = [];
  if (deleted.length > 0) steps.push(['delete', { keys: deleted }]);
  if (keys.length > 0) steps.push(['put', { keys, texts }]);
  return steps;
}

function appendSteps({ name, cap, values: texts }: ResultsAppend): Step[] {
  if (texts.length === 0) return [];
  let bytes = 0;
  const offsets = texts.map((text) => {
    const before = bytes;
    bytes += Buffer.byteLength(text);
    return before;
  });
  return [
    ['awaitTurn', { name }],
    ['append', { name, numbers: texts.map((_, index) => index + 1), offsets, texts }],
    ['trim', { name, ...cap }],
  ];
}

function stateIn(db: SqlDatabase): State {
  return {
    async get(keys) {
      if (keys.length === 0) return [];
      return (await db.read(['get', { keys }])).map(([value]) => (value as string | null) ?? undefined);
    },
    async scan({ from, to }, limit) {
      const rows = await db.readBounded(['scan', { from, to, limit }]);
      return rows.map(([key, value]) => ({ key: key as string, value: value as string }));
    },
    async scanKeys({ from, to }, limit) {
      return (await db.read(['scanKeys', { from, to, limit }])).map(([key]) => key as string);
    },
  };
}

function recordsIn(db: SqlDatabase): Records {
  async function get(key: string, known?: string): Promise<string | undefined> {
    await db.clock.compareIfDue?.();
    const step: Step = known ? ['getRecordUnlessKnown', { key, known }] : ['getRecord', { key }];
    return (await db.read(step))[0]?.[0] as string | undefined;
  }

  return {
    get,
    now: () => db.clock.now(),
    async compareAndSet(key, expected, value, expiresAt, isFleeting) {
      if (expected === undefined && value === undefined) return (await get(key)) === undefined;
      const statement = expected === undefined ? 'addRecord' : value === undefined ? 'deleteRecord' : 'changeRecord';
      const values = { key, expected: expected ?? '', value: value ?? '', expiresAt: Math.ceil(expiresAt) };
      const steps: Step[] = [
        [statement, values],
        ['sweepRecords', { key }],
      ];
      const [set] = await db.write(steps, isFleeting ? 'host' : 'nothing');
      return set!.count === 1;
    },
  };
}
