import type { Discarded, Replayed } from '../../http/api-types.ts';
import { count } from '../text/format.ts';
import type { Label } from '../ui/tone.ts';

/** A sentence for each of the replies' counts that is not 0. */
function sentences<Field extends string>(
  replies: Record<NoInfer<Field>, number>[],
  words: Record<Field, string>,
): string {
  const parts = (Object.keys(words) as Field[]).flatMap((field) => {
    const total = replies.reduce((sum, reply) => sum + reply[field], 0);
    return total > 0 ? `${count(total)} ${words[field]}.` : [];
  });
  return parts.join(' ') || 'They had already been replayed or discarded.';
}

export function discardNews(replies: Discarded[]): Label {
  return {
    text: sentences(replies, { discarded: 'discarded', replaying: 'left, as a replay is under way' }),
    tone: replies.some(({ replaying }) => replaying > 0) ? 'warn' : 'good',
  };
}

export function replayNews(replies: Replayed[]): Label {
  const text = sentences(replies, {
    replayed: 'replayed',
    pending: 'handed over, for the job to take when it can',
    failed: 'failed again',
    refused: 'turned down',
  });
  const [problem] = replies.flatMap(({ problems }) => problems);
  if (problem) return { text: `${text} ${problem.place}: ${problem.reason}`, tone: 'bad' };
  const labels = replies.flatMap(({ supplements }) => supplements);
  return {
    text:
      labels.length > 0
        ? `${text} Look for ${labels.join(', ')} in the names of new files beside the job's own.`
        : text,
    tone: replies.some(({ pending }) => pending > 0) ? 'warn' : 'good',
  };
}
