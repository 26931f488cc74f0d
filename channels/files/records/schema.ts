import { RefusedError } from 'millrace';
import { option, show } from 'millrace/kit';
import type { Check, Checked, Column, Shape } from '../columns/columns.ts';
import type { CellSettings } from '../columns/file-cells.ts';
import { fileOptions } from '../file-channel.ts';
import { resolveTotal, type Total, totalOption, type TotalSettings } from './total.ts';

/** One type of record. `Selector` is how its format tells it from the others. */
export interface Kind<C extends Column = Column, Selector = unknown> {
  /** Its place in the schema's list. */
  readonly index: number;
  readonly name: string;
  readonly role: 'data' | 'header' | 'trailer';
  /** Whether its rows have their `type`. */
  readonly isTagged: boolean;
  readonly selector: Selector;
  /** Undefined if a record is taken as it is. */
  readonly columns: C[] | undefined;
  readonly values: Record<string, unknown>;
  totals: Total[];
}

/** The records that a file has, whatever its format. */
export interface Schema<C extends Column = Column, Selector = unknown> {
  readonly kinds: Kind<C, Selector>[];
  readonly header: Kind<C, Selector> | undefined;
  readonly trailer: Kind<C, Selector> | undefined;
  /** The one type of a file with no `records`. */
  readonly plain: Kind<C, Selector> | undefined;
  readonly group: { first: Kind; last: Kind | undefined } | undefined;
}

type Definition<C, Selector> = Selector & {
  columns?: C[] | undefined;
  totals?: Record<string, TotalSettings> | undefined;
  values?: Record<string, unknown> | undefined;
};

export interface SchemaSettings<C, Selector> {
  columns: C[] | undefined;
  header?: Definition<C, Selector> | undefined;
  trailer: Definition<C, Selector> | undefined;
  records?: Record<string, Definition<C, Selector>> | undefined;
  totals?: Record<string, Record<string, TotalSettings>> | undefined;
  group?: { first: string; last: string | undefined } | undefined;
}

export interface FormatSettings extends CellSettings, Checked<typeof fileOptions> {
  checkTotals: 'before' | 'during' | 'never';
}

const textsOption = option.listOf(option.text);

export const formatOptions = {
  ...fileOptions,
  decimalMark: option.optional(option.oneOf('.', ',')),
  dateOrder: option.optional(option.oneOf('dmy', 'mdy')),
  nulls: option.withDefault(textsOption, []),
  checkTotals: option.withDefault(option.oneOf('before', 'during', 'never'), 'before'),
};

export const groupOption = option.optional(option.object({ first: option.text, last: option.optional(option.text) }));

type Optional<T> = Check<T | undefined>;

interface SchemaOptions<C, Selector> {
  columns: Optional<C[]>;
  header: Optional<Definition<C, Selector>>;
  trailer: Optional<Definition<C, Selector>>;
  records: Optional<Record<string, Definition<C, Selector>>>;
  totals: Optional<Record<string, Record<string, TotalSettings>>>;
}

export function schemaOptions<C, Selector extends Shape>(
  columnsOption: Check<C[]>,
  selector: Selector,
): SchemaOptions<C, Checked<Selector>> {
  type Defined = Check<Definition<C, Checked<Selector>>>;
  const columns = option.optional(columnsOption);
  const totals = option.recordOf(totalOption);
  const values = option.optional(option.recordOf(option.anything));
  const end = option.object<Shape>({ ...selector, columns, totals: option.optional(totals), values }) as Defined;
  return {
    columns,
    header: option.optional(end),
    trailer: option.optional(end),
    records: option.optional(option.recordOf(option.object<Shape>({ ...selector, columns }) as Defined)),
    totals: option.optional(option.recordOf(totals)),
  };
}

/** `plainSelector` is that of the records of a file with one type. */
export function schemaOf<C extends Column, Selector>(
  settings: SchemaSettings<C, Selector>,
  plainSelector: Selector,
  label: string,
): Schema<C, Selector> {
  const { columns, records, totals = {}, group } = settings;
  if (records && columns) throw new RefusedError(`${label} takes columns or records, but not both`);
  if (records && Object.keys(records).length === 0) throw new RefusedError(`${label}: records has no type`);
  const kinds: Kind<C, Selector>[] = [];
  const stated = new Map<Kind, Record<string, TotalSettings> | undefined>();

  function add(name: string, role: Kind['role'], definition: Definition<C, Selector>): Kind<C, Selector> {
    const isTagged = role === 'data' && records !== undefined;
    const kind = {
      index: kinds.length,
      name,
      role,
      isTagged,
      selector: definition,
      columns: definition.columns ?? (role === 'data' && !isTagged ? undefined : []),
      values: definition.values ?? {},
      totals: [],
    };
    if (isTagged && kind.columns!.some((column) => column.name === 'type'))
      throw new RefusedError(`${label}: records.${name} has a column named 'type', which is where its name goes`);
    kinds.push(kind);
    stated.set(kind, definition.totals);
    return kind;
  }

  function named(name: string, where: string): Kind {
    const kind = kinds.find((other) => other.isTagged && other.name === name);
    if (!kind) throw new RefusedError(`${label}: ${where} names ${show(name)}, which is not among the records`);
    return kind;
  }

  const header = settings.header && add('header', 'header', settings.header);
  const trailer = settings.trailer && add('trailer', 'trailer', settings.trailer);
  const plain = records ? undefined : add('record', 'data', { ...plainSelector, columns });
  for (const [name, definition] of Object.entries(records ?? {})) add(name, 'data', definition);
  for (const [name, given] of Object.entries(totals)) stated.set(named(name, 'totals'), given);

  const covered = kinds.filter((kind) => kind.role === 'data' && !stated.get(kind));
  for (const [kind, given = {}] of stated) {
    kind.totals = Object.entries(given).map(([column, total]) => {
      const where = `${kind.isTagged ? `totals.${kind.name}` : `${kind.name}.totals`}.${column}`;
      const of = total.of?.map((name) => named(name, `${where}.of`));
      return resolveTotal(total, { kind, column, of, covered }, `${label}: ${where}`);
    });
  }
  return {
    kinds,
    header,
    trailer,
    plain,
    group: group && {
      first: named(group.first, 'group.first'),
      last: group.last === undefined ? undefined : named(group.last, 'group.last'),
    },
  };
}

/** Such as `the trailer`, or `the type 'entry'`. */
export function titleOf({ name, isTagged }: Kind): string {
  return isTagged ? `the type ${show(name)}` : `the ${name}`;
}

/** For `objectMaker`: the field that names a record's type. */
export function tagFields({ name, isTagged }: Kind): [name: string, code: string][] {
  return isTagged ? [['type', JSON.stringify(name)]] : [];
}
