import { loadMongo } from 'millrace/kit';

// Only modules that are loaded on first use may import this one.
export const {
  CODES,
  deserialize,
  EXACT,
  fromBson,
  isDocumentFault,
  killSessions,
  MongoConnection,
  serverCodeOf,
  toBson,
  transact,
} = await loadMongo();

export type MongoConnection = InstanceType<typeof MongoConnection>;
