const LEVEL_PREFIXES: Record<number, string> = { 40: 'warning: ', 50: 'error: ', 60: 'error: ' };

/** One of pino's lines, for a person. */
export function formatLogLine(line: string): string {
  const {
    level,
    msg = '',
    time: _time,
    pid: _pid,
    hostname: _hostname,
    job: _job,
    ...fields
  } = JSON.parse(line) as { level: number; msg?: string; [field: string]: unknown };
  return `${LEVEL_PREFIXES[level] ?? ''}${msg}${formatFields(fields)}`;
}

export function formatFields(fields: Record<string, unknown>): string {
  const details = Object.entries(fields).map(
    ([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  );
  return details.length > 0 ? `  (${details.join(', ')})` : '';
}
