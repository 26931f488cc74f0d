import { RefusedError, type SinkContext, type Writer } from 'millrace';
import { isUnique, warnUnlessIndexed } from '../indexes.ts';
import type { CollectionSettings, ModifyOptions, OperationsOptions, WriteOperation } from '../options.ts';
import type { Place } from '../place.ts';
import { queryOf } from '../read/selection.ts';
import { insertWriting, scopeFilter } from './insert-writing.ts';
import { KeyedWriting } from './keyed-writing.ts';
import { openMarkedWriter } from './marked-writer.ts';
import { ModifyWriting } from './modify-writing.ts';
import { ownWriting } from './own-writing.ts';
import { openTarget, requireUnique } from './target.ts';
import { openVersionedWriter } from './versioned-writer.ts';
import { documentMaker } from './writing.ts';

export async function openCollectionWriter<T>(
  place: Place,
  settings: CollectionSettings,
  context: SinkContext<void>,
): Promise<Writer<T, void>> {
  const { mode, key, atomic, allowEmpty, create } = settings;
  const what = atomic && mode !== 'replace' ? 'atomic: true' : `mode '${mode}'`;
  if (atomic && context.polling)
    throw new RefusedError(`${what} publishes when the job is complete, which a poll never is. Use read()`);
  const canBeRepeated = !atomic && (mode === 'upsert' || mode === 'update');
  if (!canBeRepeated) await requireTransactions(place, what);

  const checkTarget = await openTarget(place, create);
  if (mode === 'upsert' || create) await requireUnique(place, key, create);
  const toDocument = documentMaker(settings, context.log, context.columns ?? (await context.findColumns?.()));
  const scope = Object.entries(queryOf(settings.scope, place));
  const staging = atomic
    ? { mode, allowEmpty, replaced: mode === 'replace' ? scopeFilter(scope) : undefined }
    : undefined;
  if (mode === 'insert' || mode === 'replace')
    return openMarkedWriter(place, { writing: insertWriting<T>(toDocument, scope), checkTarget, staging }, context);

  if (!isUnique(key, await place.indexes())) await warnUnlessIndexed(place, key, context);
  const writing = new KeyedWriting<T>(place, settings, toDocument);
  return (await place.connection.isStandalone())
    ? openVersionedWriter(place, { writing, key, checkTarget }, context)
    : openMarkedWriter(place, { writing, checkTarget, staging }, context);
}

export async function openOperationsWriter<T>(
  place: Place,
  operationsOf: (message: T) => WriteOperation | WriteOperation[],
  options: OperationsOptions & { create: boolean },
  context: SinkContext<void>,
): Promise<Writer<T, void>> {
  await requireTransactions(place, 'operations()');
  const checkTarget = await openTarget(place, options.create);
  return openMarkedWriter(place, { writing: ownWriting(operationsOf, options, context.log), checkTarget }, context);
}

export async function openModifyWriter<Row, Message>(
  place: Place,
  options: ModifyOptions<Row, Message>,
  context: SinkContext<void>,
): Promise<Writer<Message, void>> {
  await requireTransactions(place, 'modify()');
  await place.requireExisting();
  const checkTarget = await openTarget(place, false);
  return openMarkedWriter(place, { writing: new ModifyWriting(place, options, context.log), checkTarget }, context);
}

async function requireTransactions({ connection }: Place, what: string): Promise<void> {
  if (await connection.isStandalone())
    throw connection.needsReplicaSet(
      `${what} needs transactions to take effect once`,
      "write by key, with mode 'upsert' or 'update' and without atomic",
    );
}
