import { agendaOf, type Agendas, POLLING, type Run, versionIn } from './agenda.ts';
import type { Built, Entry } from './entry.ts';
import type { Launcher } from './launcher.ts';
import type { Roster } from './roster.ts';

export const OTHER_MODULE =
  "this worker's module differs from the one that the job's stored state belongs to, or its results go elsewhere";

export interface FitSettings {
  replica: string;
  entries: ReadonlyMap<string, Entry>;
  launcher: Launcher;
  labels: readonly string[];
}

/** Whether runs suit this worker: its labels, and what its modules make of their parameters. */
export class Fits {
  readonly #settings: FitSettings;
  /** Building may take a turn of the event loop, which an edit of the board can't. */
  #built = new Map<string, Built | undefined>();
  #roster: Roster | undefined;

  constructor(settings: FitSettings) {
    this.#settings = settings;
  }

  /** Builds the runs about which the next edit may ask. A worker that is alone needn't compare versions. */
  async prepare(agendas: Agendas, gone: ReadonlySet<string>, roster: Roster): Promise<void> {
    const isAlone = roster.takers.size === 1;
    this.#roster = roster;
    const { entries, launcher, replica } = this.#settings;
    const built = new Map<string, Built | undefined>();
    const mayChange = ({ claim, version }: Run): boolean =>
      claim ? claim.replica === replica || gone.has(claim.replica) : version !== undefined;
    for (const [name, entry] of entries)
      for (const run of agendaOf(agendas, name).runs) {
        if (run.id === POLLING || !(run.isEndless || (!isAlone && mayChange(run)))) continue;
        const key = keyOf(entry, run);
        built.set(key, this.#built.has(key) ? this.#built.get(key) : await launcher.build(entry, run));
      }
    this.#built = built;
  }

  /** Undefined if it can't be built here, or hasn't been yet. */
  of(entry: Entry, run: Run): Built | undefined {
    return run.id === POLLING ? entry.built : this.#built.get(keyOf(entry, run));
  }

  isMisfit(entry: Entry, run: Run): boolean {
    const version = versionIn(run);
    return version !== undefined && version !== this.of(entry, run)?.version;
  }

  /** Whether another worker may have the module that the run's state belongs to, which this one hasn't. */
  givesWay(entry: Entry, run: Run): boolean {
    return this.isMisfit(entry, run) && !this.#roster?.isLeftByOthers(entry.job.name);
  }

  /** Why this worker may not take it, if it lacks a label. A run that has begun asks for one when it gets to that step. */
  whyUnlabelled(entry: Entry, run: Run): string | undefined {
    const usual = run.isEndless ? this.of(entry, run) : run.hasBegun || run.request ? undefined : entry.built;
    const needed = run.labels ?? usual?.labels ?? [];
    if (this.hasAll(needed)) return undefined;
    return `it needs a worker with the label${needed.length > 1 ? 's' : ''} ${needed.join(' and ')}`;
  }

  hasAll(labels: readonly string[]): boolean {
    return labels.every((label) => this.#settings.labels.includes(label));
  }

  /** The jobs whose polling flows this worker leaves to those with another module. */
  misfitsIn(agendas: Agendas): string[] {
    return [...this.#settings.entries].flatMap(([name, entry]) =>
      agendas.get(name)?.runs.some((run) => run.isEndless && this.of(entry, run) && this.isMisfit(entry, run))
        ? name
        : [],
    );
  }
}

function keyOf({ job }: Entry, { id, request }: Run): string {
  return `${job.name} ${id} ${request?.at}`;
}
