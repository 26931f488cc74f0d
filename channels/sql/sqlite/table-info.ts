import { FatalError, show } from 'millrace';
import type { Connection } from './connection.ts';

/** How SQLite converts what a column is given: https://www.sqlite.org/datatype3.html#determination_of_column_affinity */
export type Affinity = 'integer' | 'text' | 'none' | 'real' | 'numeric';

export interface ColumnInfo {
  name: string;
  affinity: Affinity;
  /** Set if its type may be a guess from the first rows, which later ones must not suffer from. */
  isInferred: boolean;
  notNull: boolean;
  /** Its place in the primary key, from 1, or 0. */
  keyIndex: number;
}

export class TableInfo {
  readonly columns: ColumnInfo[];
  readonly kind: 'rowid' | 'without-rowid' | 'view';
  readonly #label: string;

  private constructor(label: string, kind: TableInfo['kind'], columns: ColumnInfo[]) {
    this.#label = label;
    this.kind = kind;
    this.columns = columns;
  }

  static find({ db, path }: Connection, table: string, mayBeCreated: boolean = false): TableInfo | undefined {
    const listed = db
      .prepare<[string], { type: string; wr: number }>('SELECT type, wr FROM pragma_table_list(?)')
      .get(table);
    if (!listed) return undefined;
    const columns = db
      .prepare<[string], { name: string; type: string; notnull: number; pk: number }>(
        'SELECT * FROM pragma_table_xinfo(?) WHERE hidden <> 1',
      )
      .all(table)
      .map(({ name, type, notnull, pk }) => ({
        name,
        affinity: affinityOf(type),
        isInferred: mayBeCreated && /^(?:INTEGER|REAL)$/.test(type),
        notNull: notnull === 1,
        keyIndex: pk,
      }));
    return new TableInfo(
      `the table ${table} of ${path}`,
      listed.type === 'view' ? 'view' : listed.wr ? 'without-rowid' : 'rowid',
      columns,
    );
  }

  get primaryKey(): ColumnInfo[] {
    return this.columns.filter(({ keyIndex }) => keyIndex > 0).toSorted((a, b) => a.keyIndex - b.keyIndex);
  }

  /** Throws if there is none. `wantedBy` says who asks for it. */
  column(name: string, wantedBy: string): ColumnInfo {
    const column = this.columns.find((each) => fold(each.name) === fold(name));
    if (column) return column;
    throw new FatalError(
      `${this.#label} has no column for ${wantedBy} ${show(name)}. It has ${this.columns.map((each) => each.name).join(', ')}`,
    );
  }
}

/** SQLite ignores the case of ASCII letters in names. */
export function fold(name: string): string {
  return name.replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase());
}

function affinityOf(type: string): Affinity {
  if (/INT/i.test(type)) return 'integer';
  if (/CHAR|CLOB|TEXT/i.test(type)) return 'text';
  if (/BLOB|^ANY$|^$/i.test(type)) return 'none';
  return /REAL|FLOA|DOUB/i.test(type) ? 'real' : 'numeric';
}
