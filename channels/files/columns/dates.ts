/** Whether `03/04/2026` has its day or its month first. */
export type DateOrder = 'dmy' | 'mdy';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');

/** Spreadsheets save a date as its midnight. */
const MIDNIGHT = /[T ](?:0?0:00(?::00(?:\.0+)?)?Z?|12:00(?::00)? ?AM)$/i;

const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? /i;

const SPELLINGS = [
  /^(?<year>\d{4})([-/.])(?<month>\d\d?)\2(?<day>\d\d?)$/,
  /^(?<year>\d{4})(?<month>\d\d)(?<day>\d\d)$/,
  /^(?<first>\d\d?)\. ?(?<second>\d\d?)\. ?(?<year>\d{4})$/,
  /^(?<first>\d\d?)([-/])(?<second>\d\d?)\2(?<year>\d{4})$/,
  /^(?<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?<month>[a-z]{3,9})\.?,?[-/ ]?(?<year>\d{4})$/i,
  /^(?<month>[a-z]{3,9})\.?[- ](?<day>\d\d?)(?:st|nd|rd|th)?,?[- ](?<year>\d{4})$/i,
];

/** The date as `YYYY-MM-DD`, or undefined if the text is no date under this order. A year needs its four digits. */
export function readDate(text: string, order: DateOrder): string | undefined {
  const bare = text.replace(MIDNIGHT, '').replace(WEEKDAY, '');
  for (const spelling of SPELLINGS) {
    const found = spelling.exec(bare)?.groups;
    if (!found) continue;
    const [dayOrFirst, monthOrSecond] = order === 'dmy' ? [found.first, found.second] : [found.second, found.first];
    const month = (found.month ?? monthOrSecond)!.toLowerCase();
    const number = Number(month) || MONTHS.findIndex((name) => name.startsWith(month)) + 1;
    const date = `${found.year}-${String(number).padStart(2, '0')}-${(found.day ?? dayOrFirst)!.padStart(2, '0')}`;
    return isIsoDate(date) ? date : undefined;
  }
  return undefined;
}

const ISO_DATE = /^\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])$/;

const DAYS_IN_MONTH = [0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

export function isIsoDate(text: string): boolean {
  if (!ISO_DATE.test(text)) return false;
  const month = (text.charCodeAt(5) - 48) * 10 + text.charCodeAt(6) - 48;
  const day = (text.charCodeAt(8) - 48) * 10 + text.charCodeAt(9) - 48;
  // Date turns the 29th of February into the next day, except in a leap year.
  return day <= DAYS_IN_MONTH[month]! && (month !== 2 || day < 29 || new Date(text).getUTCDate() === day);
}
