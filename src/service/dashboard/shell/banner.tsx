import type { VNode } from 'preact';
import type { Overview } from '../../http/api-types.ts';
import { lostSince, refresh } from '../data/connection.ts';
import { useSignal } from '../data/signal.ts';
import { clockTime } from '../text/format.ts';

/** Says when the service itself is the trouble. */
export function Banner({ service }: { service: Overview['service'] | undefined }): VNode | null {
  const since = useSignal(lostSince);
  if (since !== undefined) {
    return (
      <div class="banner" data-tone="bad" role="alert">
        <strong>The connection to the service is lost.</strong>{' '}
        {service && `What you see is from ${clockTime(since)}. `}
        This page keeps trying. <button onClick={refresh}>Try now</button>
      </div>
    );
  }
  if (!service || service.ready) return null;
  return (
    <div class="banner" data-tone="warn" role="alert">
      <strong>The service is not ready:</strong> {service.reason}
    </div>
  );
}
