import { RefusedError } from 'millrace';
import { option } from 'millrace/kit';
import { claimOptions } from './claim-reader.ts';

const flag = option.withDefault(option.boolean, false);

const scopeValues = option.define('a value, or a list of at most 500 values', (value) => {
  const values: unknown[] = [value].flat();
  return values.length > 0 && values.length <= 500 && !values.includes(undefined) ? values : undefined;
});

/** The options that a table and a collection share. */
export const targetOptions = {
  claim: option.optional(claimOptions),
  mode: option.withDefault(option.oneOf('insert', 'upsert', 'update', 'delete', 'replace'), 'insert'),
  missing: option.withDefault(option.oneOf('fail', 'ignore'), 'fail'),
  create: flag,
  atomic: flag,
  scope: option.withDefault(option.recordOf(scopeValues), {}),
  allowEmpty: flag,
};

export const KEYED_MODES = ['upsert', 'update', 'delete'];

/** Options that would do nothing in the other modes. */
const MODES_OF = {
  newerBy: KEYED_MODES,
  missing: ['update'],
  create: ['insert', 'upsert', 'replace'],
  scope: ['replace'],
  allowEmpty: ['replace'],
};

/** Refuses options that make no sense together, and sets those that follow from others. */
export function combined<Settings extends { mode: string; atomic: boolean }>(
  settings: Settings,
  value: unknown,
  label: string,
): Settings {
  const { mode } = settings;
  const given = (value ?? {}) as Record<string, unknown>;
  for (const [name, modes] of Object.entries(MODES_OF)) {
    if (given[name] && !modes.includes(mode))
      throw new RefusedError(`${label}: ${name} needs mode '${modes.join("' or '")}', but the mode is '${mode}'`);
  }
  if (given.claim && given.incremental)
    throw new RefusedError(`${label}: claim and incremental are two ways to read. Choose one`);
  if (mode !== 'replace') return settings;
  if (given.atomic === false) throw new RefusedError(`${label}: mode 'replace' is always atomic`);
  return { ...settings, atomic: true };
}

/** The key, if the order of the rows that share one decides what is stored. */
export function lastWinsBy(settings: { mode: string; key: string[]; newerBy?: unknown }): string[] | undefined {
  return ['upsert', 'update'].includes(settings.mode) && settings.newerBy === undefined ? settings.key : undefined;
}

/** The options for rows that are added to a completed output, which must not be swapped out for them. */
export function adding<Settings extends { mode: string; atomic: boolean }>(settings: Settings): Settings {
  return { ...settings, atomic: false, ...(settings.mode === 'replace' && { mode: 'insert' }) };
}
