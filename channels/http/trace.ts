import { traceCall } from 'millrace/kit';
import type { RawReply } from './reply.ts';
import type { Request } from './request.ts';

/** Makes one attempt in a span, named by OpenTelemetry's conventions for HTTP clients. It has no query, header or body. */
export function traceRequest(
  request: Request,
  passesTrace: boolean,
  send: (request: Request) => Promise<RawReply>,
): Promise<RawReply> {
  const { method, url } = request;
  return traceCall(
    () => ({
      name: method,
      attributes: {
        'http.request.method': method,
        'server.address': url.hostname,
        'server.port': Number(url.port) || (url.protocol === 'https:' ? 443 : 80),
        'url.full': url.origin + url.pathname,
      },
      // Instrumentation of undici would send a second `traceparent`, which makes both invalid.
      isLeaf: true,
    }),
    (span) => {
      if (!span) return send(request);
      const traced = passesTrace ? { ...request, headers: { ...span.headers(), ...request.headers } } : request;
      return send(traced).then((reply) => {
        span.set({ 'http.response.status_code': reply.status });
        if (reply.status >= 400) span.fail(String(reply.status));
        return reply;
      });
    },
  );
}
