import type { QueryError } from 'mysql2';
import type { ErrorClass } from '../dialect.ts';

/** By error number, where the SQLSTATE doesn't tell. */
const CLASSES = [
  // A counter that has run out, and an ambiguous column.
  ['fatal', [167, 1052, 1467]],
  // Data that would be cut, a missing value, a wrong text, no partition, and MySQL's CHECK.
  ['row', [1265, 1364, 1366, 1526, 3819]],
  // A deadlock, and MariaDB's serialisation failure.
  ['conflict', [1213, 1020]],
  // Too many clients, a shutdown, a broken or killed connection, a timeout, and a server that is read-only.
  ['outage', [1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1317, 1927, 4031, 1205, 1969, 3024, 1290, 1792, 1836]],
] as const;

export function classify(error: Error): ErrorClass {
  const { errno, sqlState, code, fatal } = error as QueryError;
  const known = CLASSES.find(([, numbers]) => (numbers as readonly unknown[]).includes(errno));
  if (known) return known[0];
  // Bad data, a broken constraint, and a trigger's SIGNAL.
  if (sqlState) return /^(?:22|23|45)/.test(sqlState) ? 'row' : 'fatal';
  return /^PROTOCOL_(?:CONNECTION_LOST|SEQUENCE_TIMEOUT)$/.test(code) || (fatal && !code) ? 'outage' : 'fatal';
}
