const ISO_TIME =
  /^((?:\d{4}|[-+]\d{6})-\d\d-(\d\d))(?:[T ](\d\d:\d\d)(?:(:\d\d)(?:\.(\d+))?)?(Z|[+-]\d\d(?::?\d\d)?))?$/;

/**
 * A day, which stands for its midnight in UTC, or a time with its zone: without one it would depend on the machine.
 * `whole` is its second, in milliseconds since 1970, and `fraction` the digits after that.
 */
export function parseIsoTime(text: string): { whole: number; fraction: string } | undefined {
  const found = ISO_TIME.exec(text);
  if (!found) return undefined;
  const [, date, day, minute, second = '', fraction = '', zone = ''] = found;
  const whole = Date.parse(
    minute === undefined ? date! : `${date}T${minute}${second}${zone.length === 3 ? `${zone}:00` : zone}`,
  );
  // Date would turn the 31st of February into a day in March.
  if (Number.isNaN(whole) || (Number(day) > 28 && new Date(date!).getUTCDate() !== Number(day))) return undefined;
  return { whole, fraction };
}
