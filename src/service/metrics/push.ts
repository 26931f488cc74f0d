import type { Logger } from 'pino';
import { messageOf, RefusedError } from '../../core/errors.ts';
import { keepSecret, redact } from '../../core/secrets.ts';
import { show } from '../../core/show.ts';
import type { Summary } from '../../jobs/summary.ts';
import { kept } from '../../telemetry/built-in.ts';
import { userFamilies } from '../../telemetry/user-metrics.ts';
import { post } from '../post.ts';

const PUSH_WITHIN = 5000;

/** Pushes what this process has gathered, under the summary's job. It never rejects: a failure is a warning in the log. */
export type Pusher = (summary: Pick<Summary, 'job' | 'status'>, log: Pick<Logger, 'warn'>) => Promise<void>;

/** For a Prometheus Pushgateway. It refuses a wrong URL at once, so that this is known before the job runs. */
export function pusherTo(gateway: string): Pusher {
  const url = URL.parse(gateway);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new RefusedError(
      `the Pushgateway must be a URL such as http://pushgateway:9091, but it is ${show(redact(gateway))}`,
    );
  keepSecret(url.password);
  return async ({ job, status }, log) => {
    // The process that has the job will push.
    if (status === 'running-elsewhere') return;
    const signal = AbortSignal.timeout(PUSH_WITHIN);
    try {
      const { registryOf } = await import('./registry.ts');
      const registry = registryOf([...Object.values(kept), ...userFamilies()]);
      const group = new URL(url);
      group.pathname = `${url.pathname.replace(/\/+$/, '')}/metrics/job/millrace/instance/${encodeURIComponent(job)}`;
      const request = { headers: { 'content-type': registry.contentType }, body: await registry.metrics(), signal };
      // A POST replaces only the metrics that are sent, so the time of the last success outlives a failure.
      await post(group, request, async ({ statusCode, body }) => {
        if (statusCode >= 300) throw new Error(`push failed with status ${statusCode}, ${await body.text()}`);
      });
    } catch (error) {
      const reason = signal.aborted ? `it did not answer within ${PUSH_WITHIN / 1000}s` : messageOf(error);
      log.warn(`the metrics were not pushed to ${url.origin}: ${redact(reason).trim().slice(0, 500)}`);
    }
  };
}
