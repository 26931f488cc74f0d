// The rules by which events become notices, few enough for a person.
import { randomUUID } from 'node:crypto';
import { backoffDelay } from '../core/backoff.ts';
import type { ErrorReport } from '../core/fault.ts';
import type { NoticeEvent, Notify } from '../jobs/schedule/notify.ts';
import type { Agenda, Mailbox } from './agenda.ts';

const RETRIES = { initial: 1000, max: 300_000 };

export interface Happening {
  event: NoticeEvent;
  job: string;
  count?: number;
  scheduledAt?: number | undefined;
  execution?: string | undefined;
  error?: ErrorReport | undefined;
}

/** They hold no text of a user's, since chat services act on what such text says. */
const WORDS: Record<NoticeEvent, (count: number) => string> = {
  failure: (count) => (count === 1 ? 'has failed' : `has failed ${count} times`),
  deadline: (count) => (count === 1 ? 'has missed its deadline' : `has missed ${count} deadlines`),
  missed: (count) => `has passed over ${count === 1 ? 'a scheduled run' : `${count} scheduled runs`}`,
  'dead-letters': (count) => `has ${count === 1 ? 'a new dead letter' : `${count} new dead letters`}`,
};

/** Call it in the edit that deals with the event, so that a kill can't come between the two. */
export function postNotice(agenda: Agenda, notify: Notify | undefined, happening: Happening, now: number): void {
  const { event, job, scheduledAt, execution, error } = happening;
  if (!notify?.on.includes(event)) return;
  const mailbox = ((agenda.mail ??= {})[event] ??= { quietUntil: 0 });
  const count = (mailbox.held?.count ?? 0) + (happening.count ?? 1);
  mailbox.held = {
    key: randomUUID(),
    event,
    job,
    text: `Millrace: ${job} ${WORDS[event](count)}`,
    at: new Date(now).toISOString(),
    count,
    ...(scheduledAt !== undefined && { scheduledAt: new Date(scheduledAt).toISOString() }),
    ...(execution !== undefined && { execution }),
    ...(error && { error: { name: error.name, message: error.message.slice(0, 1000) } }),
  };
}

/** Gives the replica the mailbox's notice to send, if one is due and no other has it. */
export function claimNotice(mailbox: Mailbox, { atMostEvery }: Notify, replica: string, now: number): void {
  const isOver = (time: number, longest: number): boolean => time <= now || time > now + longest;
  if (!mailbox.sending && mailbox.held && isOver(mailbox.quietUntil, atMostEvery)) {
    mailbox.sending = { notice: mailbox.held, failures: 0, notBefore: now };
    mailbox.held = undefined;
  }
  if (mailbox.sending && isOver(mailbox.sending.notBefore, RETRIES.max)) mailbox.sending.replica ??= replica;
}

export function settleNotice(mailbox: Mailbox, wasSent: boolean, { atMostEvery }: Notify, now: number): void {
  const { notice, failures } = mailbox.sending!;
  if (wasSent) mailbox.quietUntil = now + atMostEvery;
  mailbox.sending = wasSent
    ? undefined
    : { notice, failures: failures + 1, notBefore: now + backoffDelay(failures + 1, RETRIES) };
}
