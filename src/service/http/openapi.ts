import { z } from 'zod';

import type { Route } from './route.ts';
import { components } from './schemas/common.ts';
import { problemReply } from './schemas/problem.ts';

const pointerTo = (id: string): string => `#/components/schemas/${id}`;

/** The OpenAPI 3.1 document of routes, whose names are their operations' ids. */
export function describeApi(routes: Record<string, Route>, version: string): Record<string, unknown> {
  const all = z.registry<{ id: string }>();
  for (const [id, schema] of components._idmap) all.add(schema, { id });

  function content(type: string, schema: z.ZodType | undefined, id: string): object {
    if (!schema) return { [type]: {} };
    if (!all.has(schema)) all.add(schema, { id });
    return { [type]: { schema: { $ref: pointerTo(all.get(schema)!.id) } } };
  }

  const paths: Record<string, Record<string, object>> = {};
  for (const [id, { method, at, summary, path, query, body, reply, mediaType, isOpen }] of Object.entries(routes)) {
    const title = id[0]!.toUpperCase() + id.slice(1);
    (paths[at.replaceAll(/:(\w+)/g, '{$1}')] ??= {})[method] = {
      operationId: id,
      summary,
      ...(isOpen && { security: [] }),
      parameters: [...parametersOf(path, 'path'), ...parametersOf(query, 'query')],
      ...(body && {
        requestBody: {
          required: !body.safeParse({}).success,
          content: content('application/json', body, `${title}Request`),
        },
      }),
      responses: {
        200: { description: 'Done.', content: content(mediaType ?? 'application/json', reply, `${title}Reply`) },
        default: { description: 'Why not.', content: content('application/json', problemReply, 'Problem') },
      },
    };
  }

  const { schemas } = z.toJSONSchema(all, { io: 'input', uri: pointerTo });
  for (const schema of Object.values(schemas)) {
    delete schema.$id;
    delete schema.$schema;
  }
  return {
    openapi: '3.1.0',
    info: { title: 'Millrace', version },
    // Relative to this document, so that it holds behind a proxy's path prefix.
    servers: [{ url: '..' }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer', description: 'Needed if the service has one.' } },
      schemas,
    },
  };
}

function parametersOf(fields: z.ZodObject | undefined, place: 'path' | 'query'): object[] {
  if (!fields) return [];
  const { properties = {}, required = [] } = z.toJSONSchema(fields, { io: 'input' });
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    in: place,
    required: required.includes(name),
    schema,
  }));
}
