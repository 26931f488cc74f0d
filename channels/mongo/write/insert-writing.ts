import { RecordError } from 'millrace';
import type { Document } from 'mongodb';
import { textOf, valueAt } from '../values.ts';
import type { Write, Writing } from './writing.ts';

/** For each field, the values that a document in the scope may have. */
export type Scope = [field: string, values: unknown[]][];

export function scopeFilter(scope: Scope): Document {
  return Object.fromEntries(scope.map(([field, values]) => [field, { $in: values }]));
}

export function insertsOf(documents: Document[]): Write[] {
  return documents.map((document, row) => ({ row, document, operation: { insertOne: { document } } }));
}

export function insertWriting<T>(toDocument: (message: T) => Document, scope: Scope): Writing<T, Document> {
  const allowed = scope.map(([field, values]) => ({ field, values, texts: new Set(values.map(textOf)) }));
  return {
    prepare(message) {
      const document = toDocument(message);
      for (const { field, values, texts } of allowed) {
        if (values.length === 1 && !field.includes('.') && !(field in document)) document[field] = values[0];
        const text = textOf(valueAt(document, field));
        if (!texts.has(text))
          throw new RecordError(
            `its ${field} is ${text}, but the scope has only ${[...texts].slice(0, 10).join(', ')}`,
          );
      }
      return document;
    },
    writes: insertsOf,
  };
}
