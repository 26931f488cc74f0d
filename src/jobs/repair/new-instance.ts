import { randomBytes } from 'node:crypto';
import type { Instance } from '../instance.ts';

export function createInstance(subject: string, isFirst: boolean): Instance {
  const id = randomBytes(8).toString('hex');
  return { id, subject, markerName: `${subject}/${isFirst ? 'first' : id}` };
}
