import { option } from 'millrace';
import { encodingOption } from './text-source.ts';

/** The options that files of every format have. */
export interface FileOptions {
  /** Default `utf-8`. */
  encoding?: string;
  /** Lets the sink replace a file that this instance didn't write. */
  overwrite?: boolean;
}

/** Each format spreads these in its own. */
export const fileOptions = {
  encoding: encodingOption,
  overwrite: option.withDefault(option.boolean, false),
};

export type FileSettings = { [Name in keyof typeof fileOptions]: ReturnType<(typeof fileOptions)[Name]> };
