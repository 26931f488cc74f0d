import { type BadRecord, FatalError, type SourceContext } from 'millrace';
import { messageOf } from 'millrace/kit';
import { placeOfKey } from '../../record-key.ts';
import { FilePages } from '../file-pages.ts';
import type { Input, InputFile } from '../input-file.ts';

/** The runs at the end of one file and the start of the next then stay below what pauses a flow by default. */
const LONGEST_BAD_RUN = 24;

const PAGE = 1024;

/** Reads a file to no end but to throw if it is bad as a whole, while none of its rows has been given. */
export async function rehearse<T>(input: Input<T>, file: InputFile<T>, context: SourceContext): Promise<void> {
  await file.check(context);
  const pages = await FilePages.open(input, file, { ...context, showsKeys: false }, undefined);
  let run: BadRecord[] = [];
  let hasGood = false;
  const refuse = (what: string): FatalError =>
    new FatalError(`${file.name} has ${what}, from ${placeOfKey(run[0]!.key)} on: ${messageOf(run[0]!.error)}`);
  for (;;) {
    const { page, isLast } = await pages.next(PAGE);
    if (isLast) break;
    let next = 0;
    for (const record of page.bad) {
      if (record.index !== next) run = [];
      next = record.index + 1;
      if (run.push(record) > LONGEST_BAD_RUN) throw refuse(`more than ${LONGEST_BAD_RUN} bad records in a row`);
    }
    if (next < page.values.length + page.bad.length) run = [];
    hasGood ||= page.values.length > 0;
  }
  if (!hasGood && run.length > 0) throw refuse('only bad records');
}
