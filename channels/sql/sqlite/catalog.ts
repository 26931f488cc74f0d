import { checkedColumns } from '../checks.ts';
import type { Session, TableName } from '../dialect.ts';
import { doubleQuote } from '../standard-sql.ts';
import { namesOf, q, raw, type Statement } from '../statement.ts';
import { type Column, type Kind, looseColumn, type Table, type TableFacts, type UniqueIndex } from '../table.ts';
import type { SqliteSession } from './session.ts';
import { GUESSED } from './values.ts';

export const ROWID: Column = { ...looseColumn('_rowid_', { quote: doubleQuote }), notNull: true };

type ColumnRow = [name: string, type: string, notNull: number, initial: unknown, keyIndex: number, hidden: number];

export function describe(
  session: Session,
  { name }: TableName,
  mayBeCreated: boolean,
): Promise<TableFacts | undefined> {
  return (session as SqliteSession).ofSchema(`${mayBeCreated} ${name}`, () => factsOf(session, name, mayBeCreated));
}

async function factsOf(session: Session, name: string, mayBeCreated: boolean): Promise<TableFacts | undefined> {
  const rowsOf = async (statement: Statement): Promise<unknown[][]> => (await session.read(statement)).rows;
  const [listed] = await rowsOf(q`SELECT type = 'view', wr FROM pragma_table_list(${name})`);
  if (!listed) return undefined;
  const [isView, hasNoRowids] = listed;
  const described = (await rowsOf(
    q`SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(${name}) WHERE hidden <> 1`,
  )) as ColumnRow[];
  const indexes = await rowsOf(
    q`SELECT name, "unique", origin, partial FROM pragma_index_list(${name}) ORDER BY origin <> 'pk'`,
  );
  // A lone INTEGER PRIMARY KEY is the rowid, and has no index of its own.
  const rowid = indexes[0]?.[2] === 'pk' ? undefined : described.find(([, , , , keyIndex]) => keyIndex > 0)?.[0];

  const columns = described.map(([column, type, notNull, initial, , hidden]): Column => ({
    name: column,
    sql: raw(doubleQuote(column)),
    type: mayBeCreated && /^(?:INTEGER|REAL)$/.test(type) ? GUESSED : type,
    kind: kindOf(type),
    scale: undefined,
    notNull: notNull === 1 || column === rowid,
    filledBy: hidden > 1 ? 'formula' : column === rowid ? 'counter' : initial !== null || isView ? 'default' : 'null',
  }));
  const named = (names: unknown[]): Column[] =>
    names.flatMap((each) => columns.filter((column) => column.name === each));

  const uniqueIndexes: UniqueIndex[] = rowid === undefined ? [] : [{ columns: named([rowid]), isPlain: true }];
  for (const [index, , , isPartial] of indexes.filter(([, isUnique]) => isUnique)) {
    const names = (await rowsOf(q`SELECT name FROM pragma_index_info(${index}) ORDER BY seqno`)).flat();
    uniqueIndexes.push({ columns: named(names), isPlain: !isPartial && !names.includes(null) });
  }
  const [[create = ''] = []] = await rowsOf(definitionOf(name));
  const checked = checkedColumns(checksIn(create as string), columns);
  const facts = { isView: isView === 1, columns, uniqueIndexes, checked };
  if (isView || hasNoRowids) return facts;
  const estimate = q`SELECT max(_rowid_) FROM ${raw(doubleQuote(name))}`;
  return { ...facts, estimate, ...(rowid === undefined && { rowKey: [ROWID] }) };
}

/** How SQLite converts what a column is given: https://www.sqlite.org/datatype3.html#determination_of_column_affinity */
function kindOf(type: string): Kind {
  if (/INT/i.test(type)) return 'integer';
  if (/CHAR|CLOB|TEXT/i.test(type)) return 'text';
  if (/BLOB|^ANY$|^$/i.test(type)) return 'other';
  return /REAL|FLOA|DOUB/i.test(type) ? 'float' : 'decimal';
}

function definitionOf(name: string): Statement {
  return q`SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = ${name} COLLATE NOCASE`;
}

/** The conditions of the CHECK constraints in a CREATE TABLE. */
function checksIn(create: string): string[] {
  return [...create.matchAll(/\bCHECK\s*(?=\()/gi)].map(({ index }) => {
    const rest = create.slice(index);
    let depth = 0;
    for (const { 0: token, index: at } of rest.matchAll(/'[^']*'|"[^"]*"|[()]/g)) {
      if (token === '(') depth++;
      else if (token === ')' && --depth === 0) return rest.slice(0, at);
    }
    return rest;
  });
}

const NAME = String.raw`(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|\[[^\]]*\]|\x60[^\x60]*\x60|[^\s(),]+)`;

/** SQLite keeps the statement that made a table. Where that refers to the table itself, the copy refers to the copy. */
export async function createLike(session: Session, table: Table, name: string): Promise<void> {
  const { rows } = await session.read(definitionOf(table.name));
  const own = table.name.toLowerCase();
  const create = (rows[0]![0] as string)
    .replace(new RegExp(`^(CREATE (?:VIRTUAL )?TABLE )${NAME}`), `$1${name}`)
    .replaceAll(new RegExp(String.raw`(?<=\bREFERENCES\s+)${NAME}`, 'gi'), (parent) =>
      [parent, parent.slice(1, -1)].some((each) => each.toLowerCase() === own) ? name : parent,
    );
  const indexes = table.uniqueIndexes
    .filter(({ isPlain, columns }) => isPlain && columns[0]!.filledBy !== 'counter')
    .map(({ columns }, at) => q`CREATE UNIQUE INDEX ${raw(`${name}_${at} ON ${name}`)} (${namesOf(columns)})`);
  await session.run([raw(create), ...indexes]);
}

export function cascadesFrom({ name }: TableName): Statement {
  return q`SELECT DISTINCT child.name FROM sqlite_schema AS child, pragma_foreign_key_list(child.name) AS key
    WHERE child.type = 'table' AND key."table" = ${name} COLLATE NOCASE AND child.name <> ${name} COLLATE NOCASE
    AND key.on_delete NOT IN ('RESTRICT', 'NO ACTION')`;
}
