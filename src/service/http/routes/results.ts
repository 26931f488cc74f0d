import { z } from 'zod';
import { listResults, pageResults, readResults, type Result } from '../../../jobs/read-results.ts';
import { shown } from '../masking.ts';
import { pageByName } from '../page-by-name.ts';
import { rawRoute, route } from '../route.ts';
import { cursor, limit, name, position } from '../schemas/common.ts';
import { result, resultNames, resultPage } from '../schemas/results.ts';
import { event, EVENTS, lastEventId, streamEvents } from '../stream.ts';

const path = z.object({ name });

const shownResult = (each: Result): Result => ({ ...each, value: shown(each.value) });

export const resultRoutes = {
  listResults: route(
    {
      method: 'get',
      at: '/api/results',
      summary: 'The names of the results collections',
      query: z.strictObject({ limit: limit(1000, 1000), after: cursor }),
      reply: resultNames,
    },
    async ({ service, query }) => {
      const names: string[] = [];
      for await (const each of listResults(service.store)) names.push(each);
      return pageByName(names, String, query);
    },
  ),

  getResults: route(
    {
      method: 'get',
      at: '/api/results/:name',
      summary: 'A page of results',
      path,
      query: z.strictObject({
        limit: limit(50, 1000),
        after: position.describe('Only those with a higher number. Without it, the page has the newest.'),
      }),
      reply: resultPage,
    },
    async ({ service, path: { name: collection }, query }) => {
      const { items, next } = await pageResults(service.store, collection, query);
      return { items: items.map(shownResult), next };
    },
  ),

  followResults: rawRoute(
    {
      method: 'get',
      at: '/api/results/:name/stream',
      summary: 'Results as events, and then each new one',
      path,
      query: z.strictObject({
        after: position.describe('Only those with a higher number. Default: all that are kept.'),
      }),
      mediaType: EVENTS,
      reply: result,
    },
    (call) =>
      streamEvents(call, async function* (signal) {
        const after = lastEventId(call) ?? call.query.after;
        const options = { follow: true, signal, ...(after !== undefined && { after }) };
        for await (const each of readResults(call.service.store, call.path.name, options))
          yield event(each.sequence, shownResult(each));
      }),
  ),
};
