import type { DeadLetter, DeadLetterBrief } from '../../http/api-types.ts';
import type { Label } from '../ui/tone.ts';

/** What has happened to a letter since it first failed, if anything has. */
export function stateOf({
  status,
  correctedAt,
  notReplayed,
  replays,
}: DeadLetter | DeadLetterBrief): Label | undefined {
  if (status === 'replaying') return { text: 'Replaying', tone: 'active' };
  if (notReplayed) return { text: 'Turned down', tone: 'warn' };
  if (correctedAt) return { text: 'Corrected', tone: 'good' };
  return replays > 0 ? { text: 'Failed again', tone: 'bad' } : undefined;
}
