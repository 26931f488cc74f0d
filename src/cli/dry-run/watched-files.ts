import { Session } from 'node:inspector';
import Module from 'node:module';
import { dirname, isAbsolute, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type FlowPlan, inputsOf } from '../../core/plan.ts';
import type { Job } from '../../jobs/job.ts';
import { pathsOf } from '../../jobs/plan/watch-files.ts';
import type { Summary } from '../../jobs/summary.ts';

/** What a watched run tells its parent. */
export interface Dependencies {
  paths: string[];
  /** Set if the module could not be loaded, so that what it imports is not known. */
  isPartial?: boolean;
}

const OWN_FOLDER = dirname(fileURLToPath(import.meta.url)) + sep;

/** Finds out which of the user's files a run depends on, and tells the process that watches them. */
export class WatchedFiles {
  readonly #scripts = new Set<string>();
  readonly #inspector = new Session();
  #isLoaded = false;

  constructor() {
    // Only the debugger hears of every script, whoever loads it and however. The session stays within the process.
    this.#inspector.connect();
    this.#inspector.on('Debugger.scriptParsed', ({ params }) => this.#scripts.add(params.url));
    this.#inspector.on('Debugger.scriptFailedToParse', ({ params }) => this.#scripts.add(params.url));
    this.#inspector.post('Debugger.enable');
  }

  /** The job, which has just been loaded, and now also tells of its local input. */
  following(job: Job): Job {
    this.#isLoaded = true;
    void this.#tellScripts();
    const rewrite = (flow: FlowPlan): FlowPlan => {
      void tell({ paths: inputsOf(flow).flatMap(({ source }) => pathsOf(source)) });
      return flow;
    };
    return { ...job, trial: { rewrite } };
  }

  async finish({ error }: Summary): Promise<void> {
    await this.#tellScripts();
    // A file with a syntax error never gets as far as the debugger, but the error names it.
    const named = this.#isLoaded ? [] : (error?.message.match(/(?:[A-Z]:)?[/\\][^\s:'"]+\.[cm]?[jt]s(?:on)?\b/g) ?? []);
    await tell({ paths: named, isPartial: !this.#isLoaded });
  }

  #tellScripts(): Promise<void> {
    this.#inspector.disconnect();
    const scripts = [...this.#scripts].map((url) => (url.startsWith('file:') ? fileURLToPath(url) : url));
    const isUsers = (path: string): boolean =>
      isAbsolute(path) && !path.startsWith(OWN_FOLDER) && !path.split(sep).includes('node_modules');
    return tell({ paths: [...scripts, ...Object.keys(Module.createRequire(import.meta.url).cache)].filter(isUsers) });
  }
}

function tell(dependencies: Dependencies): Promise<void> {
  return new Promise((resolve) => process.send?.(dependencies, () => resolve()) ?? resolve());
}
