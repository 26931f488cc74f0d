import type { Logger } from 'pino';
import { EXIT, exitCodeOf, type StopSignal } from './exit-codes.ts';

export interface Guard {
  /** Aborted by the first SIGINT or SIGTERM, whose name is its reason. A second one exits at once. */
  stopping: AbortSignal;
  /** Says that the command is done. An exit before that is a failure, whoever calls it. */
  end: () => void;
}

/** Ties a command's work to its process: signals stop it, and however the process ends, only finished work exits 0. */
export function guardProcess(log: Logger): Guard {
  const stop = new AbortController();
  let isDone = false;
  for (const signal of ['SIGINT', 'SIGTERM'] satisfies StopSignal[])
    process.on(signal, () => {
      isDone ||= stop.signal.aborted;
      if (isDone) process.exit(exitCodeOf('stopped', signal));
      log.info('stopping once the work in flight has committed. A second signal exits at once');
      stop.abort(signal);
    });
  process.removeAllListeners('warning').on('warning', ({ message }) => log.warn(message));
  process.on('exit', () => {
    if (isDone) return;
    log.error('the process was ended before its work was. Start it again to resume');
    process.exitCode = EXIT.failed;
  });
  return { stopping: stop.signal, end: () => void (isDone = true) };
}

/** Hears the errors that nothing has caught, such as one from a timer of a flow module. They no longer end the process. */
export function onStray(listener: (error: unknown) => void): void {
  process.on('uncaughtException', listener).on('unhandledRejection', listener);
}
