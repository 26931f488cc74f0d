/** The wait in milliseconds that a Retry-After header asks for (RFC 9110, 10.2.3). A date counts from the reply's own. */
export function parseRetryAfter(
  retryAfter: string | undefined,
  date: string | undefined,
  now: number,
): number | undefined {
  const text = retryAfter?.trim() ?? '';
  // Numbers come first, because Date.parse reads "120" as a year.
  if (/^\d+(?:\.\d+)?$/.test(text)) return Number(text) * 1000;
  const until = /^[a-z]/i.test(text) ? Date.parse(text) : NaN;
  return Number.isNaN(until) ? undefined : Math.max(0, until - (Date.parse(date ?? '') || now));
}
