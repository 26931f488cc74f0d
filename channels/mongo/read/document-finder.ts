import { type Finder, RecordError } from 'millrace';
import { show } from 'millrace/kit';
import type { Document } from 'mongodb';
import { toBson } from '../driver.ts';
import type { CollectionSettings } from '../options.ts';
import type { Place } from '../place.ts';
import { keyTextOf, textOf } from '../values.ts';
import { keyFilters, requireValues } from '../write/keys.ts';
import { queryOf, select, type Selected, toMessage } from './selection.ts';

/** Finds documents by one field, among those that a read of the collection would give, and with the same fields. */
export async function openFinder<T>(
  place: Place,
  field: string,
  settings: Pick<CollectionSettings, 'filter' | 'projection'>,
): Promise<Finder<unknown, T>> {
  await place.requireExisting();
  const key = [field];
  const { projection } = settings;
  const filter = queryOf(settings.filter, place);

  /** A document's mark is its key, which the projection may leave out. */
  function matching(wanted: Document[], limit: number): Promise<Selected> {
    const stages = [{ $match: { $and: [filter, { $or: keyFilters(wanted, key) }] } }];
    return place.guard(() => select(place, { stages, order: key, projection, limit }));
  }

  function several(value: unknown): RecordError {
    return new RecordError(`${place.name} has several documents whose ${field} is ${show(value)}`);
  }

  async function find(keys: unknown[]): Promise<(T | undefined)[]> {
    const wanted = keys.map((value) => toBson(nested(field, value)) as Document);
    for (const document of wanted) requireValues(document, key, 'the key of the look-up');
    const { documents, marks } = await matching(wanted, keys.length + 1);
    const byKey = new Map(documents.map((document, at) => [textOf(marks[at]![0]), document]));
    if (keys.length === 1 && documents.length > 1) throw several(keys[0]);
    if (keys.length === 1) return documents.length > 0 ? [toMessage<T>(documents[0]!)] : [undefined];

    const found = wanted.map((document) => byKey.get(keyTextOf(document, key)));
    const absent = wanted.filter((_, index) => !found[index]);
    // Only the server knows all that counts as equal: the decimals 1.0 and 1.00, an array and its items, a collation's letters.
    const isPlain =
      documents.length === keys.length - absent.length &&
      (documents.length === 0 || absent.length === 0 || (await matching(absent, 1)).documents.length === 0);
    if (isPlain) return found.map((document) => document && toMessage<T>(document));
    const half = keys.length >> 1;
    return [...(await find(keys.slice(0, half))), ...(await find(keys.slice(half)))];
  }

  return { find, close: () => place.close() };
}

function nested(path: string, value: unknown): unknown {
  return path.split('.').reduceRight((inner, name) => ({ [name]: inner }), value);
}
