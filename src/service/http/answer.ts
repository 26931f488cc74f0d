import type { z } from 'zod';
import { messageOf } from '../../core/errors.ts';
import { parseJson } from '../../core/json.ts';
import { Problem } from './problem.ts';
import { readBody } from './read-body.ts';
import type { NodeContext, Route, Surroundings } from './route.ts';

/** Room for the correction of a dead letter that holds a large message. */
const MAX_BODY = 32 * 1024 * 1024;

const MOST_ISSUES = 20;

/** Guards a request, checks it against the route's schemas, and hands it to the route. */
export async function answer(route: Route, surroundings: Surroundings, context: NodeContext): Promise<Response> {
  const objection = route.isOpen ? undefined : surroundings.guard.objection(context.env.incoming);
  if (objection) throw objection;
  const result = await route.handle({
    ...surroundings,
    context,
    path: route.path && checked(route.path, context.req.param(), 'the path'),
    query: route.query && checked(route.query, queryOf(context), 'the query'),
    body: route.body && checked(route.body, await jsonOf(context), 'the body'),
  });
  return route.mediaType ? (result as Response) : context.json(result as object);
}

/** A name that is repeated has a list, which only some schemas take. */
function queryOf({ req }: NodeContext): object {
  return Object.fromEntries(Object.entries(req.queries()).map(([name, all]) => [name, all.length > 1 ? all : all[0]]));
}

async function jsonOf({ env: { incoming } }: NodeContext): Promise<unknown> {
  const bytes = await readBody(incoming, MAX_BODY);
  if (bytes.length === 0) return {};
  if (!/^application\/json\s*(?:;|$)/i.test(incoming.headers['content-type'] ?? ''))
    throw new Problem('wrong-type', "the body must be sent with 'Content-Type: application/json'");
  try {
    return parseJson(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Problem('invalid', `the body is not JSON: ${messageOf(error)}`);
  }
}

function checked(schema: z.ZodType, given: unknown, part: string): unknown {
  const result = schema.safeParse(given);
  if (result.success) return result.data;
  const issues = result.error.issues
    .slice(0, MOST_ISSUES)
    .map(({ path, message }) => ({ path: path.join('.').slice(0, 200), message: message.slice(0, 500) }));
  const list = issues.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join('; ');
  throw new Problem('invalid', `${part} is wrong. ${list}`, { issues });
}
