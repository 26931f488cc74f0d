import { hash } from 'node:crypto';
import type { Sink, Source } from 'millrace';
import { mongoAddress, option } from 'millrace/kit';
import type { Findable } from '../database/findable.ts';
import { adding, lastWinsBy } from '../database/target-options.ts';
import type * as Open from './open.ts';
import {
  type Change,
  type ChangesOptions,
  changesOptions,
  type CollectionOptions,
  collectionOptions,
  type Fields,
  type ModifyOptions,
  modifyOptions,
  type MongoOptions,
  mongoOptions,
  type OperationsOptions,
  operationsOptions,
  pipelineOption,
  type QueryOptions,
  queryOptions,
  type WriteOperation,
} from './options.ts';
import type { Place } from './place.ts';

export interface MongoDatabase {
  collection<T = Fields>(name: string, options?: CollectionOptions<T>): Source<T> & Sink<T, void> & Findable<T>;
  /** The results of an aggregation pipeline on a collection, in keyset pages. */
  query<T = Fields>(collection: string, pipeline: Fields[], options?: QueryOptions<T>): Source<T>;
  /** A collection's change stream, for `poll`. */
  changes<T = Fields>(collection: string, options?: ChangesOptions): Source<Change<T>>;
  /** Your own write operations for each message, which take effect once. */
  operations<T = Fields>(
    collection: string,
    operationsOf: (message: T) => WriteOperation | WriteOperation[],
    options?: OperationsOptions,
  ): Sink<T, void>;
  /** Reads, changes and writes one document for each message, with no update lost. */
  modify<Row = Fields, Message = Fields>(collection: string, options: ModifyOptions<Row, Message>): Sink<Message, void>;
}

/** A MongoDB database, by its URL. */
export function mongo(url: string, options?: MongoOptions): MongoDatabase {
  const { database, ...limits } = mongoOptions(options, 'mongo()');
  const address = mongoAddress(option.text(url, 'the first argument of mongo()'), database);
  const labelOf = (name: string): string => `collection ${name} of ${address.location}`;
  const callOf = (method: string, name: string): string =>
    `${method}('${option.text(name, `the first argument of ${method}()`)}')`;

  /** Loads the driver. What `use` opens must close the place. */
  async function open<R>(name: string, use: (openers: typeof Open, place: Place) => Promise<R>): Promise<R> {
    const openers = await import('./open.ts');
    return openers.Place.open({ address, name, label: labelOf(name), ...limits }, (place) => use(openers, place));
  }

  const markedSink = (name: string): Omit<Sink<never>, 'openWriter' | 'supplement'> => ({
    identity: labelOf(name),
    inParallel: true,
    readMarker: (lane) => open(name, ({ readMarker }, place) => readMarker(place, lane).finally(() => place.close())),
    forget: (context) =>
      open(name, ({ forgetFamily }, place) => forgetFamily(place, context).finally(() => place.close())),
  });

  const seeking = (name: string, pipeline: Fields[], order: Open.Order): Pick<Source<never>, 'seek'> =>
    order.incremental
      ? { seek: (_context, to) => open(name, (it, place) => it.seekDocuments(place, pipeline, order, to)) }
      : {};

  const cutting = (name: string, pipeline: Fields[], key: string[]): Pick<Source<never>, 'partition'> => ({
    partition: (count, context) => open(name, (it, place) => it.cutDocuments(place, pipeline, key, count, context)),
  });

  return {
    collection(name, given) {
      const settings = collectionOptions(given, callOf('collection', name));
      return {
        ...markedSink(name),
        ...seeking(name, [{ $match: settings.filter }], { key: ['_id'], incremental: settings.incremental }),
        ...(!settings.claim && cutting(name, [{ $match: settings.filter }], ['_id'])),
        inParallel: !settings.atomic,
        lastWinsBy: lastWinsBy(settings),
        place: (key) => `${name} document ${key}`,
        openReader: (context, position) =>
          open(name, (it, place) => it.openCollectionReader(place, settings, context, position)),
        openWriter: (context) => open(name, (it, place) => it.openCollectionWriter(place, settings, context)),
        supplement: () => ({
          ...markedSink(name),
          openWriter: (context) => open(name, (it, place) => it.openCollectionWriter(place, adding(settings), context)),
        }),
        lookup(field) {
          option.text(field, 'the first argument of lookup()');
          return { openFinder: () => open(name, (it, place) => it.openFinder(place, field, settings)) };
        },
      };
    },

    query(name, stages, given) {
      const settings = queryOptions(given, callOf('query', name));
      const pipeline = pipelineOption(stages, `the pipeline of ${callOf('query', name)}`);
      return {
        identity: `query ${settings.name ?? digestOf(pipeline)} on ${labelOf(name)}`,
        ...seeking(name, pipeline, settings),
        ...cutting(name, pipeline, settings.key),
        place: (key) => `${settings.name ?? `query on ${name}`} result ${key}`,
        openReader: (context, position) =>
          open(name, (it, place) => it.openQueryReader(place, pipeline, settings, context, position)),
      };
    },

    changes(name, given) {
      const { operations } = changesOptions(given, callOf('changes', name));
      return {
        identity: `the changes of ${labelOf(name)}`,
        place: (key) => `a change of ${name} document ${String(key).replace(/ \S+$/, '')}`,
        openReader: (context, position) =>
          open(name, (it, place) => it.openChangeReader(place, operations, context, position)),
      };
    },

    operations(name, operationsOf, given) {
      const settings = operationsOptions(given, callOf('operations', name));
      option.function(operationsOf, `the second argument of ${callOf('operations', name)}`);
      return {
        ...markedSink(name),
        openWriter: (context) =>
          open(name, (it, place) => it.openOperationsWriter(place, operationsOf, settings, context)),
      };
    },

    modify(name, given) {
      modifyOptions(given, callOf('modify', name));
      return {
        ...markedSink(name),
        openWriter: (context) => open(name, (it, place) => it.openModifyWriter(place, given, context)),
      };
    },
  };
}

function digestOf(pipeline: Fields[]): string {
  const text = JSON.stringify(pipeline, (_name, value: unknown) =>
    typeof value === 'bigint' || value instanceof RegExp ? String(value) : value,
  );
  return hash('sha256', text).slice(0, 12);
}
