const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const BRIEF = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const SMALL = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
] as const;

export function count(value: number): string {
  return WHOLE.format(value);
}

/** In at most five characters. */
export function brief(value: number): string {
  return (value < 100 ? SMALL : BRIEF).format(value);
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function rate(perSecond: number): string {
  return `${brief(perSecond < 0.01 ? 0 : perSecond)}/s`;
}

/** In its largest unit, and the next unless `isRough`. */
export function duration(ms: number, isRough = false): string {
  if (!isRough && ms < 9950) return ms < 999.5 ? `${Math.max(0, Math.round(ms))} ms` : `${(ms / 1000).toFixed(1)} s`;
  let seconds = Math.max(0, Math.round(ms / 1000));
  const parts = UNITS.map(([unit, size]) => {
    const amount = Math.floor(seconds / size);
    seconds -= amount * size;
    return { unit, amount };
  });
  const first = parts.findIndex(({ unit, amount }) => amount > 0 || unit === 's');
  return parts
    .slice(first, first + (isRough ? 1 : 2))
    .filter(({ amount }, index) => index === 0 || amount > 0)
    .map(({ unit, amount }) => `${amount} ${unit}`)
    .join(' ');
}

export function relative(time: number, now: number): string {
  if (time < now + 500 && time > now - 1500) return 'just now';
  return time < now ? `${duration(now - time, true)} ago` : `in ${duration(time - now, true)}`;
}

const twoDigits = (value: number): string => String(value).padStart(2, '0');

/** In the viewer's time zone. */
export function clockTime(time: number | string): string {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(':');
}

export function dateTime(time: number | string): string {
  const date = new Date(time);
  return `${[date.getFullYear(), date.getMonth() + 1, date.getDate()].map(twoDigits).join('-')} ${clockTime(time)}`;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The text with each absolute path cut down to its file's name. */
export function withoutFolders(text: string): string {
  return text.replaceAll(/(?<=^|\s)(?:[a-z]:)?[/\\]\S*[/\\](?=\S)/gi, '');
}

/** Such as `load / part-2`. The step of a job that is one flow has no name. */
export function pathText(...names: (string | undefined)[]): string {
  return names.filter(Boolean).join(' / ');
}

export function paramsText(params: Record<string, string>): string {
  return Object.entries(params)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');
}
