// The server library that Millrace uses, at its fastest, with a handler that parses the body and keeps nothing.
import { serve } from '@hono/node-server';
import { Hono } from 'hono';

const app = new Hono().post('/webhooks/orders', async (context) => {
  await context.req.json();
  return context.body(null, 202, { 'Content-Length': '0' });
});
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: 0 }, ({ port }) =>
  console.error(JSON.stringify({ url: `http://127.0.0.1:${port}` })),
);
