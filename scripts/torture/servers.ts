import PQueue from 'p-queue';
import type { ServerKind } from '../servers/recipes.ts';
import type { Server } from '../servers/server.ts';

/** The servers that cases share. A restart therefore strikes all cases that are using the server. */
export class SharedServers {
  readonly #servers: Partial<Record<ServerKind, Server>>;
  readonly #turns = new PQueue({ concurrency: 1 });

  constructor(servers: Partial<Record<ServerKind, Server>>) {
    this.#servers = servers;
  }

  urlOf(kind: ServerKind): string {
    return this.#servers[kind]!.url;
  }

  /** For setting a case up and reading its output, which wait out no outage. */
  whileUp<T>(work: () => Promise<T>): Promise<T> {
    return this.#turns.add(work);
  }

  /** Crashes it, and waits until it is back. */
  restart(kind: ServerKind): Promise<void> {
    return this.#turns.add(() => this.#servers[kind]!.restart());
  }
}
