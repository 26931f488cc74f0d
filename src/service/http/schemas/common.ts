import { z } from 'zod';

/** The schemas that the OpenAPI document has under a name. */
export const components = z.registry<{ id: string }>();

export function named<Schema extends z.ZodType>(id: string, schema: Schema): Schema {
  components.add(schema, { id });
  return schema;
}

/** A schema's input is what is on the wire, and its output what the library has. */
export const time = z.codec(z.iso.datetime({ offset: true }), z.date(), {
  decode: (text) => new Date(text),
  encode: (date) => date.toISOString(),
});

export const name = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, "must be a name of letters, digits, '.', '_' and '-'");

export const text = z.string().min(1).max(1000);

export const count = z.number();

export const texts = z.record(z.string(), z.string());

export const params = z
  .record(z.string(), z.union([z.string(), z.number(), z.boolean()]).transform(String))
  .describe("The job's parameters. It gets each as text, as from the command line.");

export function limit(byDefault: number, most: number): z.ZodDefault<z.ZodCoercedNumber<number>> {
  return z.coerce.number<number>().int().min(1).max(most).default(byDefault);
}

export const cursor = text.optional().describe("The last page's `next`.");

export function pageOf<Item extends z.ZodType>(
  item: Item,
): z.ZodObject<{ items: z.ZodArray<Item>; next: z.ZodOptional<z.ZodString> }> {
  return z.object({
    items: z.array(item),
    next: z.string().optional().describe('Set if there may be more, also on a short page. Give it as `after`.'),
  });
}

export const errorReport = named(
  'ErrorReport',
  z.object({ name: z.string(), message: z.string(), stack: z.string().optional() }),
);

export const counts = named(
  'Counts',
  z.object({ in: count, created: count, out: count, filtered: count, merged: count, dead: count, held: count }),
);

export const tally = named(
  'Tally',
  z.object({ read: count, written: count, filtered: count, deadLetters: count, stages: z.record(z.string(), counts) }),
);

export const outcome = z.enum(['completed', 'drained', 'stopped', 'failed', 'refused', 'running-elsewhere']);

const stepSummary = tally.extend({
  name: z.string(),
  kind: z.string(),
  status: z.enum(['running', 'completed', 'stopped', 'failed']),
  passedOver: z.boolean(),
  handled: z.boolean().optional(),
  choice: z.string().optional(),
  durationMs: z.number(),
  error: errorReport.optional(),
});

export const summary = named(
  'Summary',
  tally.extend({
    status: outcome,
    job: z.string(),
    instance: z.string().optional(),
    execution: z.string().optional(),
    completedBefore: z.boolean(),
    durationMs: z.number(),
    steps: z.array(stepSummary).optional(),
    pausedAt: z.string().optional().describe('The name of the `pause()` at which it has stopped.'),
    error: errorReport.optional(),
  }),
);

export const value = named(
  'Value',
  z.unknown().describe('A message as JSON. What JSON has no form for is tagged, such as `{ "$": ["bigint", "12"] }`.'),
);

export const position = z.coerce.number<number>().int().min(0).optional();

export const day = z
  .union([z.iso.datetime({ offset: true }), z.iso.date()], { error: 'must be like 2026-01-31 or 2026-01-31T08:00:00Z' })
  .transform((given) => new Date(given))
  .optional();

export const wait = z.int().min(0).max(60_000);
