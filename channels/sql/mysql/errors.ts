import type { QueryError } from 'mysql2';
import type { ErrorClass } from '../dialect.ts';

/** By error number, where the SQLSTATE doesn't tell. */
const CLASSES = [
  // A counter that has run out, and an ambiguous column.
  ['fatal', [167, 1052, 1467]],
  // Data that would be cut, a missing value, a wrong text, a view's check, no partition, and MySQL's CHECK.
  ['row', [1265, 1364, 1366, 1369, 1526, 3819]],
  // A row that is too large for its page, and text that a column's character set lacks, alone or in a list.
  ['row', [1118, 3854, 3988, 1271]],
  // A deadlock, MariaDB's serialisation failure, and a conflict with another member of a replication group.
  ['conflict', [1213, 1020, 3101]],
  // A Galera node with no quorum, no thread or transaction to spare, a session that was ended, and offline mode.
  ['outage', [1047, 1135, 1637, 1152, 1184, 3169, 3032]],
  // Too many clients, a shutdown, a broken or killed connection, a timeout, and a server that is read-only.
  ['outage', [1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 4031, 1205, 1969, 3024, 1290, 1792, 1836]],
] as const;

/** MySQL gives out a counter's highest number again and again. A smaller type's is too likely to be a true duplicate. */
function hasRunOut(error: Error): boolean {
  return (error as QueryError).errno === 1062 && /'(?:2147483647|4294967295)'.*['.]PRIMARY'/.test(error.message);
}

/** MariaDB's error for a value that can't be converted to a column's character set. Between two columns it is the statement's. */
function isUnconvertible(error: Error): boolean {
  return [1267, 1270].includes((error as QueryError).errno!) && error.message.includes(',COERCIBLE)');
}

/** The driver gives every failure of a TLS handshake one code, in place of the system's. */
function isCutInHandshake(error: Error): boolean {
  const { code, message } = error as QueryError;
  return code === 'HANDSHAKE_SSL_ERROR' && ('syscall' in error || message.includes('socket disconnected'));
}

export function explain(error: Error): string {
  if (hasRunOut(error)) return `${error.message}. The key's column has run out of numbers. Make it a BIGINT`;
  // The server counts the rows of its statement, which are not the source's.
  return error.message.replace(/ at row \d+$/, '');
}

export function classify(error: Error): ErrorClass {
  if (hasRunOut(error)) return 'fatal';
  if (isUnconvertible(error)) return 'row';
  if (isCutInHandshake(error)) return 'outage';
  const { errno, sqlState, code, fatal } = error as QueryError;
  const known = CLASSES.find(([, numbers]) => (numbers as readonly unknown[]).includes(errno));
  if (known) return known[0];
  // Bad data, a broken constraint, and a trigger's SIGNAL.
  if (sqlState) return /^(?:22|23|45)/.test(sqlState) ? 'row' : 'fatal';
  return /^PROTOCOL_(?:CONNECTION_LOST|SEQUENCE_TIMEOUT)$/.test(code) || (fatal && !code) ? 'outage' : 'fatal';
}
