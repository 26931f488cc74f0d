import { randomBytes } from 'node:crypto';
import type { Store } from '../../core/store.ts';
import { type Holder, thisProcess } from '../../engine/holder.ts';
import { Lease } from '../../engine/lease.ts';
import { isStillRunning } from '../inspect.ts';

/** A replica's sign of life. All that it has claimed is its own for as long as this one lease lasts. */
export class Presence {
  readonly id: string = prefixOf(thisProcess()) + randomBytes(4).toString('hex');
  readonly #store: Store;
  readonly #lease: Lease;

  constructor(store: Store) {
    this.#store = store;
    this.#lease = new Lease(store.lanes, leaseName(this.id), () => {});
  }

  /** Does nothing once it has worked. */
  async announce(): Promise<void> {
    if (this.#lease.token === 0) await this.#lease.take(() => {}, new AbortController().signal);
  }

  /** Those of the replicas that have died, left, or been silent for a lease's time. */
  async goneAmong(ids: Iterable<string>): Promise<Set<string>> {
    const others = [...new Set(ids)].filter((id) => id !== this.id);
    const alive = await Promise.all(others.map((id) => isPresent(this.#store, id)));
    return new Set(others.filter((_, index) => !alive[index]));
  }

  leave(): Promise<void> {
    return this.#lease.release();
  }
}

export function isPresent(store: Store, id: string): Promise<boolean> {
  return isStillRunning(store, leaseName(id));
}

export function isReplicaIn(id: string, holder: Holder): boolean {
  return id.startsWith(prefixOf(holder));
}

function prefixOf({ pid, host }: Holder): string {
  return `${pid}@${host.replaceAll(/[^\w.-]/g, '_')}/`;
}

export function describeReplica(id: string): string {
  return id.replace(/^(\d+)@(.*)\/.*$/, 'process $1 on $2');
}

/** No job's name starts like this. */
function leaseName(id: string): string {
  return `@replica/${id}`;
}
