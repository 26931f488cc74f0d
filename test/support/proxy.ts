import { onTestFinished } from 'vitest';
import { startProxy, type Verdict } from '../../scripts/servers/proxy.ts';

/** A proxy for the length of a test. */
export async function cuttingProxy(target: string, decide: (sent: string) => Verdict) {
  const proxy = await startProxy(target, decide);
  onTestFinished(proxy.close);
  return proxy;
}
