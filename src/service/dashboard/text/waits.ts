import type { Wait, WaitKind } from '../../../core/flow-view.ts';
import type { Tone } from '../ui/tone.ts';
import { capitalised, withoutFolders } from './format.ts';

/** `mark` goes on the stage that waits. `meaning` says what an operator can make of it. */
export const WAITS: Record<WaitKind, { tone: Tone; mark: string; meaning: string }> = {
  source: { tone: 'plain', mark: 'waits for input', meaning: 'The flow keeps up with all that its source gives.' },
  'rate-limit': {
    tone: 'warn',
    mark: 'at the rate limit',
    meaning: 'It goes as fast as the quota allows. More consumers would not help.',
  },
  consumers: {
    tone: 'warn',
    mark: 'consumers all busy',
    meaning: 'More consumers, or quicker calls, would make it faster.',
  },
  stage: { tone: 'active', mark: 'slowest stage', meaning: 'This stage sets the pace of the flow.' },
  sink: { tone: 'active', mark: 'committing', meaning: 'Writing sets the pace, and reading is held back to match.' },
  store: { tone: 'active', mark: 'storing', meaning: "The store's commits set the pace." },
  delay: { tone: 'plain', mark: 'not due yet', meaning: 'The messages go on by themselves when they are due.' },
  outage: { tone: 'bad', mark: 'outage', meaning: 'Nothing is lost. The flow tries again by itself.' },
  unhealthy: {
    tone: 'bad',
    mark: 'keeps failing',
    meaning: 'So many messages failed in a row that the flow has paused, to spare the rest.',
  },
};

export function isTrouble(wait: Wait | undefined): wait is Wait {
  return wait !== undefined && WAITS[wait.kind].tone === 'bad';
}

export function waitText(wait: Wait | undefined): string {
  if (!wait) return 'Working';
  // Only trouble comes as a sentence of its own.
  return WAITS[wait.kind].tone === 'bad' ? capitalised(wait.text) : `Waiting for ${withoutFolders(wait.text)}`;
}
