import { hash } from 'node:crypto';

/** A pod's host name may have 63 characters. A CronJob adds 9 to its own name, and an Indexed Job up to 4 more. */
export const LONGEST_NAME = 50;

const DIGEST = 8;

/** A name that any object may have. It ends in a digest if the text had to change, or stands for more than it says. */
export function objectName(text: string, identity: string = text): string {
  const words = text
    .toLowerCase()
    .replaceAll(/[^a-z\d]+/g, '-')
    .replace(/^[^a-z]+/, '')
    .replace(/-$/, '');
  if (words && words === identity && words.length <= LONGEST_NAME) return words;
  const start = words.slice(0, LONGEST_NAME - DIGEST - 1).replace(/-$/, '') || 'job';
  return `${start}-${hash('sha256', identity).slice(0, DIGEST)}`;
}
