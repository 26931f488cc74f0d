import { type MongoError, MongoSystemError } from 'mongodb';

const BY_CODE = new Map<unknown, string>([
  [13, 'Give the user the role readWrite on this database'],
  [
    18,
    'Check the user and the password. For a user of another database, add ?authSource=admin, or its name, to the URL',
  ],
]);

/** What to do about a fault whose own message doesn't tell. */
export function adviceOn(error: MongoError, place: string): string | undefined {
  if (
    !(error instanceof MongoSystemError) ||
    (error.reason?.type !== 'ReplicaSetNoPrimary' && error.reason?.type !== 'Unknown')
  )
    return BY_CODE.get(error.code);
  const { servers, setName } = error.reason;
  const members = [...servers.values()];
  if (members.length === 0) return `No server there is in the replica set '${setName}'. Check replicaSet in the URL`;
  if (members.every(({ type }) => type === 'RSGhost'))
    return 'The server is in no replica set yet. If it is new, run rs.initiate() once in mongosh';
  const addresses = [...servers.keys()];
  const isInUrl = (address: string): boolean => place.includes(address.replace(/:27017$/, ''));
  if (place.includes('mongodb+srv:') || addresses.some(isInUrl)) return undefined;
  return `The replica set calls its members ${addresses.join(', ')}. If it can't be reached by those names from here, add ?directConnection=true to the URL`;
}
