import type { QueryError } from 'mysql2';
import type { ErrorClass } from '../dialect.ts';

/** By error number, where the SQLSTATE doesn't tell. */
const CLASSES = [
  // A counter that has run out, and an ambiguous column.
  ['fatal', [167, 1052, 1467]],
  // Data that would be cut, a missing value, a wrong text, a view's check, no partition, and MySQL's CHECK.
  ['row', [1265, 1364, 1366, 1369, 1526, 3819]],
  // A deadlock, and MariaDB's serialisation failure.
  ['conflict', [1213, 1020]],
  // Too many clients, a shutdown, a broken or killed connection, a timeout, and a server that is read-only.
  ['outage', [1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 4031, 1205, 1969, 3024, 1290, 1792, 1836]],
] as const;

/** MySQL gives out a counter's highest number again and again. A smaller type's is too likely to be a true duplicate. */
function hasRunOut(error: Error): boolean {
  return (error as QueryError).errno === 1062 && /'(?:2147483647|4294967295)'.*['.]PRIMARY'/.test(error.message);
}

export function explain(error: Error): string {
  if (hasRunOut(error)) return `${error.message}. The key's column has run out of numbers. Make it a BIGINT`;
  // The server counts the rows of its statement, which are not the source's.
  return error.message.replace(/ at row \d+$/, '');
}

export function classify(error: Error): ErrorClass {
  if (hasRunOut(error)) return 'fatal';
  const { errno, sqlState, code, fatal } = error as QueryError;
  const known = CLASSES.find(([, numbers]) => (numbers as readonly unknown[]).includes(errno));
  if (known) return known[0];
  // Bad data, a broken constraint, and a trigger's SIGNAL.
  if (sqlState) return /^(?:22|23|45)/.test(sqlState) ? 'row' : 'fatal';
  return /^PROTOCOL_(?:CONNECTION_LOST|SEQUENCE_TIMEOUT)$/.test(code) || (fatal && !code) ? 'outage' : 'fatal';
}
