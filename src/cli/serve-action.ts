import { env } from '../core/env.ts';
import { messageOf } from '../core/errors.ts';
import { option } from '../core/options.ts';
import { startService } from '../service/serve.ts';
import type { Service } from '../service/service.ts';
import { EXIT, exitAfter } from './exit-codes.ts';
import { countOption, labelsIn } from './params.ts';
import { plainLog } from './plain-log.ts';
import { guardProcess, onStray } from './process-guard.ts';

interface ServeFlags {
  store?: string;
  results?: string;
  port?: string;
  host?: string;
  trustLocal?: boolean;
  webhookPort?: string;
  webhookHost?: string;
  concurrency: string;
  label?: string[];
  grace: string;
  notify?: string;
}

export function serve(paths: string[], { label, ...flags }: ServeFlags): Promise<never> {
  return exitAfter({}, async () => {
    const log = plainLog();
    let service: Service | undefined;
    const { stopping, end } = guardProcess(log);
    onStray((error) =>
      service
        ? service.reportStray(error)
        : log.error(`an error was thrown while the modules loaded: ${messageOf(error)}`),
    );
    // Until it serves, nothing is in flight that a kill could harm.
    stopping.addEventListener('abort', () => {
      if (service) return void service.stop();
      end();
      process.exit(EXIT.done);
    });
    try {
      service = await startService(paths, {
        ...flags,
        port: portOption(flags.port, '--port'),
        webhookPort: portOption(flags.webhookPort, '--webhook-port'),
        concurrency: countOption(flags.concurrency, '--concurrency'),
        labels: labelsIn(label ?? [env('MILLRACE_LABELS', '')]),
        grace: option.duration(flags.grace, '--grace'),
        notify: flags.notify ?? (env('MILLRACE_NOTIFY', '') || undefined),
        log,
      });
      await service.stopped;
    } finally {
      end();
    }
  });
}

const portOption = option.optional(
  option.define('a whole number from 0 to 65535', (text) =>
    /^\d{1,5}$/.test(text as string) && Number(text) <= 65_535 ? Number(text) : undefined,
  ),
);
