import type { Logger } from 'pino';
import { messageOf, RefusedError } from '../../core/errors.ts';
import { keepSecret, redact } from '../../core/secrets.ts';
import { show } from '../../core/show.ts';
import type { Summary } from '../../jobs/summary.ts';
import { kept } from '../../telemetry/built-in.ts';
import { userFamilies } from '../../telemetry/user-metrics.ts';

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
      const [{ Pushgateway }, { registryOf }] = await Promise.all([import('prom-client'), import('./registry.ts')]);
      const registry = registryOf([...Object.values(kept), ...userFamilies()]);
      // Adding replaces only the metrics that are sent, so the time of the last success outlives a failure.
      await new Pushgateway(url.href.replace(/\/+$/, ''), { signal, agent: false }, registry).pushAdd({
        jobName: 'millrace',
        groupings: { instance: job },
      });
    } catch (error) {
      const reason = signal.aborted ? `it did not answer within ${PUSH_WITHIN / 1000}s` : messageOf(error);
      log.warn(`the metrics were not pushed to ${url.origin}: ${redact(reason).trim().slice(0, 500)}`);
    }
  };
}
