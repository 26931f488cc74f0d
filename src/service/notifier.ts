import type { Logger } from 'pino';
import { abortable } from '../core/clock.ts';
import { messageOf } from '../core/errors.ts';
import { isSecretName, keepSecretInUse } from '../core/secrets.ts';
import type { Notice, Notify } from '../jobs/schedule/notify.ts';
import type { Agendas, Mailbox } from './agenda.ts';
import { claimNotice, settleNotice } from './notices.ts';
import { post } from './post.ts';

const TIMEOUT = 10_000;

/** Sends the notices that this replica has claimed. */
export class Notifier {
  readonly #replica: string;
  readonly #targets: ReadonlyMap<string, Notify>;
  readonly #log: Logger;
  readonly #onDone: () => void;
  /** Each try, until the board has its result. */
  readonly #tries = new Map<string, { wasSent?: boolean }>();

  constructor(replica: string, targets: ReadonlyMap<string, Notify>, log: Logger, onDone: () => void) {
    this.#replica = replica;
    this.#targets = targets;
    this.#log = log;
    this.#onDone = onDone;
  }

  get isIdle(): boolean {
    return this.#tries.size === 0;
  }

  /** An edit of the board. */
  plan(agendas: Agendas, gone: ReadonlySet<string>, now: number): void {
    for (const [mailbox, notify] of this.#mailboxes(agendas)) {
      const { sending } = mailbox;
      const wasSent = sending?.replica === this.#replica ? this.#tries.get(tryOf(sending))?.wasSent : undefined;
      if (wasSent !== undefined) settleNotice(mailbox, wasSent, notify, now);
      else if (sending?.replica && gone.has(sending.replica)) sending.replica = undefined;
      claimNotice(mailbox, notify, this.#replica, now);
    }
  }

  follow(agendas: Agendas): void {
    const unsettled = new Set<string>();
    for (const [{ sending }, notify] of this.#mailboxes(agendas)) {
      if (sending?.replica !== this.#replica) continue;
      unsettled.add(tryOf(sending));
      if (!this.#tries.has(tryOf(sending))) void this.#try(tryOf(sending), sending.notice, notify);
    }
    for (const id of this.#tries.keys()) if (!unsettled.has(id)) this.#tries.delete(id);
  }

  *#mailboxes(jobs: Agendas): Generator<[Mailbox, Notify]> {
    for (const [job, notify] of this.#targets)
      for (const mailbox of Object.values(jobs.get(job)?.mail ?? {})) yield [mailbox, notify];
  }

  async #try(id: string, notice: Notice, { target }: Notify): Promise<void> {
    const result: { wasSent?: boolean } = {};
    this.#tries.set(id, result);
    try {
      const signal = AbortSignal.timeout(TIMEOUT);
      await abortable(send(structuredClone(notice), target, signal), signal);
      result.wasSent = true;
    } catch (error) {
      result.wasSent = false;
      const cause = messageOf(error instanceof TypeError && error.cause ? error.cause : error);
      this.#log.warn(
        { job: notice.job, key: notice.key },
        `a notice wasn't delivered, and will be sent again: ${cause}`,
      );
    }
    this.#onDone();
  }
}

function tryOf({ notice, failures }: NonNullable<Mailbox['sending']>): string {
  return `${notice.key}/${failures}`;
}

async function send(notice: Notice, target: Notify['target'], signal: AbortSignal): Promise<unknown> {
  if ('hook' in target) return target.hook(notice, { signal });
  const given = target.headers();
  for (const [name, value] of Object.entries(given)) if (isSecretName(name)) keepSecretInUse(value);
  const headers = { ...given, 'content-type': 'application/json', 'idempotency-key': notice.key };
  return post(new URL(target.url()), { headers, body: JSON.stringify(notice), signal }, ({ statusCode }) => {
    if (statusCode >= 300) throw new Error(`the webhook answered ${statusCode}`);
  });
}
