const WITH_ZONE = /^[a-z]+, \d\d?[ -][a-z]{3}[ -]\d{2,4} \d\d:\d\d:\d\d (?:GMT|UTC|[-+]\d{4})$/i;
const WITHOUT_ZONE = /^[a-z]{3} [a-z]{3} [ \d]?\d \d\d:\d\d:\d\d \d{4}$/i;

/** The three forms of RFC 9110, 5.6.7. Alone, Date.parse finds a date in `soon 1`, and reads the last form in the machine's zone. */
export function parseHttpDate(text: string = ''): number | undefined {
  const zoned = WITHOUT_ZONE.test(text) ? `${text} GMT` : WITH_ZONE.test(text) ? text : '';
  return Date.parse(zoned) || undefined;
}

/** The wait in milliseconds that a Retry-After header asks for (RFC 9110, 10.2.3). A date counts from the reply's own. */
export function parseRetryAfter(
  retryAfter: string | undefined,
  date: string | undefined,
  now: number,
): number | undefined {
  const text = retryAfter?.trim() ?? '';
  if (/^\d+(?:\.\d+)?$/.test(text)) return Number(text) * 1000;
  const until = parseHttpDate(text);
  return until === undefined ? undefined : Math.max(0, until - (parseHttpDate(date) ?? now));
}
