import { createHash } from 'node:crypto';
import { isAbsolute } from 'node:path';
import { type Reader, RefusedError, type Sink, type Source, type SourceContext } from 'millrace';
import { option, toJson } from 'millrace/kit';
import { type ClaimId, openClaimReader } from '../database/claim-reader.ts';
import type { Findable } from '../database/findable.ts';
import { type Cursor, openKeysetReader, openPeekReader } from '../database/keyset-reader.ts';
import { lookBackOptions } from '../database/look-back.ts';
import type { OrderedRows } from '../database/ordered-rows.ts';
import { seekRows } from '../database/seek.ts';
import { adding, lastWinsBy } from '../database/target-options.ts';
import { addressOf } from './address.ts';
import { Database, type DatabaseSettings } from './database.ts';
import {
  type ModifyOptions,
  modifyOptions,
  type QueryOptions,
  queryOptions,
  type SqlOptions,
  sqlOptions,
  type TableOptions,
  tableOptions,
  type TableSettings,
} from './options.ts';
import { queryFrom, type Readable, readableQuery, readableTable, storedColumnsOf } from './read/relation.ts';
import { KEYS_AT_ONCE, RowFinder } from './read/row-finder.ts';
import { placeOfRow } from './read/selection.ts';
import { TableClaims } from './read/table-claims.ts';
import { type Asked, cutRelation, rowsIn } from './read/table-ranges.ts';
import { type StatementSink, statementSink } from './statement-sink.ts';
import type { Statement } from './statement.ts';
import { refuseUnwritable } from './table.ts';
import { Modifications, type ModifyRules } from './write/modify.ts';
import { plainWriter, sqlSink } from './write/sql-sink.ts';
import { TableWriter } from './write/table-writer.ts';

type Fields = Record<string, unknown>;

export interface SqlDatabase {
  /** A table or a view. On a server, `schema.table` names one in another schema. */
  table<T = Fields>(name: string, options?: TableOptions<T>): Source<T> & Sink<T, void> & Findable<T>;
  /** The rows of a SELECT, in which `:name` stands for a value of `params`. */
  query<T = Fields>(text: string, options: QueryOptions<T>): Source<T>;
  /** Runs a statement for each message, in which `:name` stands for one of the message's fields. */
  statement<T = Fields>(text: string): StatementSink<T>;
  /** Reads, changes and writes a row for each message, and loses no change that others make meanwhile. */
  modify<Row = Fields, Message = Fields>(table: string, options: ModifyOptions<Row, Message>): Sink<Message, void>;
}

/** A database, by its URL: `postgres://…`, `mysql://…` or `sqlite:PATH`. */
export function sql(url: string, options?: SqlOptions): SqlDatabase {
  const address = addressOf(option.text(url, 'the first argument of sql()'));
  const settings = { address, ...sqlOptions(options, 'sql()') };
  return {
    table: (name, given) => table(settings, option.text(name, 'the first argument of table()'), given),
    query: (text, given) => query(settings, option.text(text, 'the first argument of query()'), given),
    statement: (text) => statementSink(settings, option.text(text, 'the first argument of statement()')),
    modify: (name, given) => modify(settings, option.text(name, 'the first argument of modify()'), given),
  };
}

function table<T>(settings: DatabaseSettings, name: string, options: unknown): Source<T> & Sink<T, void> & Findable<T> {
  const { incremental, claim, ...writing } = tableOptions(options, `table('${name}')`);
  const identity = `table ${name} of ${settings.address.location}`;
  const ordering = { by: incremental?.by, key: writing.key };
  const source = claim
    ? claimSource<T>(settings, name, claim)
    : keysetSource<T>(settings, name, incremental, (database) => readableTable(database, name, ordering));
  const sinkFor = (target: typeof writing): Sink<T, void> =>
    sqlSink<T>(settings, {
      identity: claim ? `the ready rows of ${identity}` : identity,
      table: name,
      create: writing.create,
      open: (database, context) => TableWriter.open(database, { name, ...target }, context),
    });
  return {
    supplement: () => sinkFor(adding(writing)),
    ...source,
    ...sinkFor(writing),
    inParallel: !writing.atomic,
    lastWinsBy: lastWinsBy(writing),
    ...filesOf(settings),
    findColumns: columnFinder(settings, async (database) => (await database.table(name)).sql),
    lookup(column) {
      option.text(column, 'the first argument of lookup()');
      return {
        maxKeys: KEYS_AT_ONCE,
        openFinder: (context) =>
          Database.open(
            settings,
            context,
            async (database) => new RowFinder<T>(database, await database.table(name), column),
          ),
      };
    },
  };
}

function query<T>(settings: DatabaseSettings, text: string, options: unknown): Source<T> {
  const { key, params, incremental, name: given } = queryOptions(options, 'query()');
  const digest = createHash('sha256').update(toJson([text.trim().split(/\s+/), params]));
  const name = given ?? 'the query';
  const describe = (database: Database): Promise<Readable> =>
    readableQuery(database, { name, text, params }, { by: incremental?.by, key });
  return {
    identity: `query ${given ?? digest.digest('hex').slice(0, 12)} on ${settings.address.location}`,
    ...keysetSource<T>(settings, name, incremental, describe),
    ...filesOf(settings),
    findColumns: columnFinder(settings, async (database) => queryFrom(database, text, params)),
  };
}

/** The files that `--watch` looks at, if it is SQLite. */
function filesOf({ address: { url } }: DatabaseSettings): { paths?: string[] } {
  return isAbsolute(url) ? { paths: [url, `${url}-wal`] } : {};
}

function columnFinder(
  settings: DatabaseSettings,
  fromOf: (database: Database) => Promise<Statement>,
): NonNullable<Source<unknown>['findColumns']> {
  return (context) =>
    Database.open(settings, context, async (database) =>
      storedColumnsOf(database, await fromOf(database)).finally(() => database.close()),
    );
}

function keysetSource<T>(
  settings: DatabaseSettings,
  name: string,
  incremental: TableSettings['incremental'],
  describe: (database: Database) => Promise<Readable>,
): Omit<Source<T>, 'identity'> {
  const rowsOf = async (database: Database, asked: Asked): Promise<OrderedRows<T>> =>
    rowsIn(database, await describe(database), asked);
  return {
    partition: (count, context) =>
      Database.open(settings, context, async (database) =>
        cutRelation(database, await describe(database), count ?? context.threads, context).finally(() =>
          database.close(),
        ),
      ),
    place: (key) => placeOfRow(name, key),
    ...(incremental && {
      seek: (context, to) =>
        Database.open(settings, context, async (database) => seekRows(await rowsOf(database, { polling: true }), to)),
    }),
    async openReader(context: SourceContext, cursor) {
      if (context.polling && !incremental) {
        throw new RefusedError(
          `poll() must know which rows of ${name} are new. Name a column that only grows, such as incremental: { by: 'id' }`,
        );
      }
      const limits = incremental?.lookBack ?? lookBackOptions({}, 'lookBack');
      return Database.open(settings, context, async (database) =>
        openKeysetReader(await rowsOf(database, context), limits, context, cursor as Cursor | undefined),
      );
    },
  };
}

function claimSource<T>(
  settings: DatabaseSettings,
  name: string,
  claim: NonNullable<TableSettings['claim']>,
): Omit<Source<T>, 'identity'> {
  return {
    place: (key) => placeOfRow(name, key),
    openReader: (context, committed) =>
      Database.open<Reader<T>>(settings, context, async (database) => {
        if (context.shared.dryRun)
          return openPeekReader(
            await TableClaims.readyRows<T>(database, name, claim),
            context,
            committed as Cursor | undefined,
          );
        const claims = await TableClaims.open<T>(database, name, claim, context.instance);
        return openClaimReader(claims, claim, context, committed as ClaimId | undefined);
      }),
  };
}

function modify<T>(settings: DatabaseSettings, name: string, options: unknown): Sink<T, void> {
  const rules = modifyOptions(options, `modify('${name}')`) as ModifyRules;
  return sqlSink(settings, {
    identity: `table ${name} of ${settings.address.location}`,
    table: name,
    async open(database, context) {
      const target = await database.table(name);
      refuseUnwritable(target);
      return plainWriter(database, name, context, () => new Modifications(database.dialect, target, rules));
    },
  });
}
