// All that needs the driver. Import it only through `loadMongo`, or from a module that is itself loaded on first use.
export { MongoConnection } from './connection.ts';
export { deserialize } from './deserialize.ts';
export { classify, CODES, isDocumentFault, serverCodeOf } from './errors.ts';
export { EXACT, fromBson } from './from-bson.ts';
export { toBson } from './to-bson.ts';
export { killSessions, transact } from './transaction.ts';
