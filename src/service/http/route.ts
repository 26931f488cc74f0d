import type { HttpBindings } from '@hono/node-server';
import type { Context } from 'hono';
import type { z } from 'zod';
import type { Service } from '../service.ts';
import type { FlowHistory } from './flow-history.ts';
import type { Guard } from './guard.ts';
import type { Slots } from './slots.ts';

export type NodeContext = Context<{ Bindings: HttpBindings }>;

/** What all requests to one server share. */
export interface Surroundings {
  service: Service;
  guard: Guard;
  history: FlowHistory;
  /** For requests that last: replies that stream, and dry runs. */
  streams: Slots;
  dryRuns: Slots;
  /** Fires when the server closes. */
  closing: AbortSignal;
}

export interface Call<Path, Query, Body> extends Surroundings {
  path: Path;
  query: Query;
  body: Body;
  context: NodeContext;
}

interface Request<Path, Query, Body> {
  method: 'get' | 'post' | 'put';
  /** A `:name` in it is a field of `path`. */
  at: string;
  summary: string;
  path?: Path;
  query?: Query;
  body?: Body;
  /** Set if anyone may call it, so its reply must tell nothing of the service's work. */
  isOpen?: boolean;
}

type Handler<Path, Query, Body, Result> = (
  call: Call<z.output<Path>, z.output<Query>, z.output<Body>>,
) => Result | Promise<Result>;

/** One operation. Its schemas check the request, type the handler, and are its part of the OpenAPI document. */
export interface Route extends Request<z.ZodObject, z.ZodObject, z.ZodType> {
  /** For a stream: each of its lines or events. */
  reply?: z.ZodType;
  /** Set if the reply is not one JSON value, and the handler makes it itself. */
  mediaType?: string;
  handle(call: Call<unknown, unknown, unknown>): unknown;
}

export function route<
  Path extends z.ZodObject,
  Query extends z.ZodObject,
  Body extends z.ZodType,
  Reply extends z.ZodType,
>(
  definition: Request<Path, Query, Body> & { reply: Reply },
  handle: Handler<Path, Query, Body, NoInfer<z.output<Reply>>>,
): Route {
  return { ...definition, handle };
}

export function rawRoute<Path extends z.ZodObject, Query extends z.ZodObject>(
  definition: Request<Path, Query, never> & { mediaType: string; reply?: z.ZodType },
  handle: Handler<Path, Query, never, Response>,
): Route {
  return { ...definition, handle };
}
