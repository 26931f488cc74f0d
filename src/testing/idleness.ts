import { subscribe } from 'node:diagnostics_channel';
import { setImmediate, setTimeout } from 'node:timers/promises';

/** How many turns of the event loop in a row must find nothing to do. */
const QUIET_TURNS = 3;

/** In real milliseconds. Work that takes longer may itself be waiting for virtual time to pass. */
const PATIENCE = { request: 2000, work: 5000 };

const FILE_WORK = /^(?:FSReq|CloseReq|GetAddrInfo)/;

/** The HTTP requests of this process that have no answer yet, oldest first. */
const requests = new Set<unknown>();
let requestsChangedAt = 0;
/** How many of them a fake API is keeping until a virtual time. */
let parked = 0;
/** How many message ports stay open whatever happens, such as a test runner's. */
let lastingPorts = 0;
let isWatching = false;

/** All clocks share one, so that none takes another's waiting for work. */
let turn: Promise<void> | undefined;

export function watchRequests(): void {
  if (isWatching) return;
  isWatching = true;
  lastingPorts = portsIn(process.getActiveResourcesInfo());
  const on = (names: string[], change: 'add' | 'delete'): void => {
    for (const name of names) {
      subscribe(name, (message) => {
        requests[change]((message as { request: unknown }).request);
        requestsChangedAt = performance.now();
      });
    }
  };
  on(['undici:request:create', 'http.client.request.start'], 'add');
  on(['undici:request:trailers', 'undici:request:error'], 'delete');
  on(['http.client.response.finish', 'http.client.request.error'], 'delete');
}

/** Lets time pass although one request has no answer, until the returned function is called. */
export function parkRequest(): () => void {
  let isParked = true;
  parked++;
  return () => {
    if (isParked) parked--;
    isParked = false;
    requestsChangedAt = performance.now();
  };
}

/** Resolves when the process has done all that it can without time passing, or `isOver` says that it no longer matters. */
export async function untilIdle(isOver: () => boolean = () => false): Promise<void> {
  const giveUpAt = performance.now() + PATIENCE.work;
  for (let quiet = 0; quiet < QUIET_TURNS && !isOver();) {
    await nextTurn();
    const all = process.getActiveResourcesInfo();
    const isPatient = performance.now() < giveUpAt;
    const active = isPatient ? all : [];
    const ports = portsIn(all);
    if (ports < lastingPorts || !isPatient) lastingPorts = ports;
    if (active.filter((kind) => kind === 'Immediate').length > (turn ? 1 : 0)) {
      quiet = 0;
    } else if (awaitsAnswer() || ports > lastingPorts || active.some((kind) => FILE_WORK.test(kind))) {
      quiet = 0;
      await setTimeout(1);
    } else {
      quiet++;
    }
  }
}

/** A port is active while it waits for another thread. Under a loader, such as one for TypeScript, each `import()` does. */
function portsIn(active: string[]): number {
  return active.filter((kind) => kind === 'MessagePort').length;
}

function nextTurn(): Promise<void> {
  return (turn ??= setImmediate().then(() => (turn = undefined)));
}

function awaitsAnswer(): boolean {
  if (performance.now() - requestsChangedAt > PATIENCE.request)
    for (const request of requests) if (requests.size > parked) requests.delete(request);
  return requests.size > parked;
}
