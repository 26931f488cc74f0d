import { FatalError, RefusedError } from 'millrace';
import { show } from 'millrace/kit';
import type { Dialect } from './dialect.ts';
import { raw, type Statement } from './statement.ts';

/** What a column does to the values that it is given. `timestamp` is one with no time zone, and `instant` one with. */
export type Kind = 'text' | 'integer' | 'decimal' | 'float' | 'timestamp' | 'instant' | 'json' | 'other';

export interface Column {
  name: string;
  /** Its name, quoted. */
  sql: Statement;
  /** The name of its type, in the database's own words. */
  type: string;
  /** The number by which PostgreSQL knows the type that it is declared with. */
  typeId?: number;
  kind: Kind;
  /** How many digits it keeps after the point, if it rounds to a fixed number. */
  scale: number | undefined;
  notNull: boolean;
  /** What a row gets that leaves the column out: null, a default, the next number, or a value that no row may give. */
  filledBy: 'null' | 'default' | 'counter' | 'formula';
}

export interface UniqueIndex {
  columns: Column[];
  /** False if it covers only some rows, a part of a column or an expression, or is checked late. */
  isPlain: boolean;
}

/** A column of which only the name is known. */
export function looseColumn(name: string, { quote }: Pick<Dialect, 'quote'>, kind: Kind = 'other'): Column {
  return { name, sql: raw(quote(name)), type: '', kind, scale: undefined, notNull: false, filledBy: 'default' };
}

/** Columns, which fields find by name, as far as the database keeps it, or else by name in another case. */
export class Columns {
  readonly all: Column[];
  readonly #label: string;
  readonly #byName: Map<string, Column>;
  readonly #keptOf: Dialect['keptOf'];

  constructor(label: string, all: Column[], { keptOf }: Dialect) {
    this.#keptOf = keptOf;
    this.all = all;
    this.#label = label;
    this.#byName = new Map(all.map((column) => [column.name, column]));
  }

  find(name: string): Column | undefined {
    const exact = this.#byName.get(name);
    if (exact) return exact;
    const kept = this.#keptOf?.(name) ?? name;
    if (kept !== name) return this.find(kept);
    const lower = name.toLowerCase();
    const alike = this.all.filter((column) => column.name.toLowerCase() === lower);
    return alike.length === 1 ? alike[0] : undefined;
  }

  /** Throws if there is none. `wantedBy` says who asks for it. */
  get(name: string, wantedBy: string, advice: string = ''): Column {
    const column = this.find(name);
    if (column) return column;
    const names = this.all.map((each) => each.name).join(', ');
    throw new FatalError(`${this.#label} has no column for ${wantedBy} ${show(name)}. It has ${names}${advice}`);
  }
}

/** What a database says of a table or a view. */
export interface TableFacts {
  isView: boolean;
  columns: Column[];
  /** The primary key comes first. */
  uniqueIndexes: UniqueIndex[];
  /** What tells its rows apart, if the database has something better than a unique index. */
  rowKey?: Column[];
  /** Set if it shows the rows of other tables too, which its unique indexes don't cover. */
  keysMayRepeat?: boolean;
  estimatedRows?: number | undefined;
  /** Selects that figure, where the catalog lacks it. */
  estimate?: Statement;
  /** See `checkedColumns`. */
  checked: Column[];
  /** Set if a trigger may change a new row before it is checked. */
  mayChangeInserts?: boolean;
  /** Set if a trigger may pass over an update, which then counts no row. */
  maySkipUpdates?: boolean;
  /** Set if it can't be written by the database's bulk route. */
  needsPlainInserts?: boolean;
  /** In PostgreSQL, the name of its rows' type. */
  rowType?: Statement;
  /** Set if its rows wouldn't stand or fall with the marker, to say why. */
  whyUnsafe?: string | undefined;
}

export interface Table extends Omit<TableFacts, 'columns'> {
  name: string;
  /** Names it in messages. */
  label: string;
  sql: Statement;
  columns: Columns;
}

export function refuseUnwritable({ label, whyUnsafe }: Table): void {
  if (whyUnsafe) throw new RefusedError(`${label} ${whyUnsafe}`);
}

export function isUnique({ uniqueIndexes }: Table, key: readonly Column[]): boolean {
  return uniqueIndexes.some((index) => isIndexOn(index, key));
}

export function isIndexOn({ columns, isPlain }: UniqueIndex, key: readonly Column[]): boolean {
  return isPlain && columns.length === key.length && key.every((column) => columns.includes(column));
}

/** The columns that tell a table's rows apart, if any do. */
export function rowKeyOf({ rowKey, uniqueIndexes }: Table): Column[] | undefined {
  return (
    rowKey ?? uniqueIndexes.find(({ columns, isPlain }) => isPlain && columns.every((each) => each.notNull))?.columns
  );
}
