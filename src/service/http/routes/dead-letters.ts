import { z } from 'zod';
import { redact } from '../../../core/secrets.ts';
import type { Store } from '../../../core/store.ts';
import { correctDeadLetter, failedParts } from '../../../jobs/dead-letters/correct.ts';
import { discardDeadLetters } from '../../../jobs/dead-letters/discard.ts';
import { exportDeadLetters } from '../../../jobs/dead-letters/export.ts';
import { textOf } from '../../../jobs/dead-letters/filter.ts';
import { summarizeDeadLetters } from '../../../jobs/dead-letters/kinds.ts';
import { type DeadLetterPage, getDeadLetter, pageOfDeadLetters } from '../../../jobs/dead-letters/list.ts';
import { replayDeadLetters } from '../../../jobs/dead-letters/replay.ts';
import { corrected, masked, shown } from '../masking.ts';
import { found } from '../problem.ts';
import { rawRoute, route } from '../route.ts';
import { cursor, day, limit, name, params, text, value, wait } from '../schemas/common.ts';
import * as schemas from '../schemas/dead-letters.ts';
import { stream } from '../stream.ts';
import { servedJob } from './jobs.ts';

type Letter = DeadLetterPage['letters'][number];

const PREVIEW = 200;
const MOST_GROUPS = 1000;
const EXPORT_TYPES = { csv: 'text/csv; charset=utf-8', jsonl: 'application/jsonl' };

const path = z.object({ job: name, id: name });

const kindFilter = z.strictObject({
  job: name.optional(),
  instance: text.optional(),
  step: text.optional(),
  partition: text.optional(),
  stage: text.optional(),
  error: text.optional().describe("The error's name."),
});

const filter = kindFilter.extend({
  since: day,
  until: day,
  status: schemas.letterStatus.optional(),
  search: text.optional().describe('Text in its place, error or message.'),
});

/** A field that a client has left out by mistake must not mean all of a job's letters. */
const choice = filter
  .extend({ job: name, ids: z.array(name).min(1).max(1000).optional(), all: z.literal(true).optional() })
  .refine(
    (given) => [...Object.keys(filter.shape), 'ids', 'all'].some((field) => field !== 'job' && field in given),
    'say which letters are meant: by ids, by a filter, or with "all": true',
  );

/** Leaves out what only the engine needs. */
function factsOf(letter: Letter): z.output<typeof schemas.letterFacts> {
  const { place, error, notReplayed } = letter;
  const facts = Object.entries(letter).filter(([field]) => field in schemas.letterFacts.shape);
  return { ...(Object.fromEntries(facts) as Letter), ...masked({ place, error, notReplayed }) };
}

function whole(letter: Letter): z.output<typeof schemas.deadLetter> {
  const causes = failedParts(letter).map(({ stage, place, error, message }) => ({
    stage,
    ...masked({ place, error }),
    message: shown(message),
  }));
  return { ...factsOf(letter), message: shown(letter.message), ...(letter.causes && { causes }) };
}

async function letterAt(store: Store, { job, id }: z.output<typeof path>): Promise<Letter> {
  return found(await getDeadLetter(store, id, { job }), `dead letter '${id}'. It may have been replayed or discarded`);
}

export const deadLetterRoutes = {
  listDeadLetters: route(
    {
      method: 'get',
      at: '/api/dead-letters',
      summary: 'Dead letters, by job and then oldest first',
      query: filter.extend({ limit: limit(50, 200), after: cursor }),
      reply: schemas.deadLetterPage,
    },
    async ({ service, query }) => {
      const { letters, next } = await pageOfDeadLetters(service.store, query);
      const previewOf = ({ message }: Letter): string => redact(textOf(message)).slice(0, PREVIEW).toWellFormed();
      return { items: letters.map((letter) => ({ ...factsOf(letter), preview: previewOf(letter) })), next };
    },
  ),

  groupDeadLetters: route(
    {
      method: 'get',
      at: '/api/dead-letters/groups',
      summary: 'How many there are for each job, step, stage and kind of error, the most first',
      query: kindFilter,
      reply: schemas.deadLetterGroups,
    },
    async ({ service, query }) => ({ items: (await summarizeDeadLetters(service.store, query)).slice(0, MOST_GROUPS) }),
  ),

  exportDeadLetters: rawRoute(
    {
      method: 'get',
      at: '/api/dead-letters/export',
      summary: 'All that fit, as CSV or JSON Lines',
      query: filter.extend({ format: z.enum(['csv', 'jsonl']).default('jsonl') }),
      mediaType: '*/*',
    },
    (call) => {
      const { format, ...chosen } = call.query;
      return stream(call, EXPORT_TYPES[format], async function* () {
        for await (const lines of exportDeadLetters(call.service.store, chosen, { format })) yield redact(lines);
      });
    },
  ),

  getDeadLetter: route(
    { method: 'get', at: '/api/dead-letters/:job/:id', summary: 'A dead letter', path, reply: schemas.deadLetter },
    async (call) => whole(await letterAt(call.service.store, call.path)),
  ),

  correctDeadLetter: route(
    {
      method: 'put',
      at: '/api/dead-letters/:job/:id',
      summary: "Replaces a letter's message. Nothing is replayed",
      path,
      body: z.strictObject({
        message: value,
        part: z.int().min(1).optional().describe('For a group: which of its `causes`, from 1.'),
      }),
      reply: schemas.deadLetter,
    },
    async ({ service: { store }, path: { job, id }, body: { message, part } }) => {
      const original = failedParts(await letterAt(store, { job, id }))[(part ?? 1) - 1]?.message;
      return whole(await correctDeadLetter(store, id, { job, part, message: corrected(message, original) }));
    },
  ),

  replayDeadLetters: route(
    {
      method: 'post',
      at: '/api/dead-letters/replay',
      summary: 'Gives letters back to the stages where they failed. Each takes effect once',
      body: choice.safeExtend({
        params: params.optional().describe('Those that history withholds, because they are secret.'),
        force: z.boolean().optional().describe('Also where a letter would form a group of its own.'),
        wait: wait.default(5000).describe('How many milliseconds to wait for a polling job to take them.'),
      }),
      reply: schemas.replayed,
    },
    async ({ service, closing, body: { all: _all, params: given, force, wait: patience, ...chosen } }) => {
      const { store, log } = service;
      const options = { job: servedJob(service, chosen.job), params: given, force, wait: patience, log };
      return masked(await replayDeadLetters(store, chosen, { ...options, run: false, signal: closing }));
    },
  ),

  discardDeadLetters: route(
    {
      method: 'post',
      at: '/api/dead-letters/discard',
      summary: 'Removes letters for good',
      body: choice,
      reply: schemas.discarded,
    },
    ({ service, body }) => discardDeadLetters(service.store, body),
  ),
};
