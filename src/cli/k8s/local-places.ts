import { sep } from 'node:path';
import { env } from '../../core/env.ts';
import { RefusedError } from '../../core/errors.ts';
import { inputsOf } from '../../core/plan.ts';
import { redact } from '../../core/secrets.ts';
import { DATA } from './pod-template.ts';
import type { Survey } from './survey.ts';

/** A file's identity is its path, and that of a SQLite table, query or statement ends in one. */
const LOCAL = /^((?:the ready rows of )?table .*? of |(?:a statement|query \S+) on )?(\/.*)$/s;

/** Files for these wait on the disk until they are complete. */
const STAGED = /^(?:s3|sftp):\/\//;

interface LocalPlace {
  path: string;
  isDatabase: boolean;
  isOnVolume: boolean;
}

/** The files and SQLite databases that jobs name, as a pod would find them. */
export class LocalPlaces {
  readonly #survey: Survey;
  readonly #hasVolume: boolean;
  /** What a variable says here, the Secret may say otherwise. */
  readonly #unknown: string[];

  constructor(survey: Survey, hasVolume: boolean) {
    this.#survey = survey;
    this.#hasVolume = hasVolume;
    this.#unknown = [...survey.standIns, ...[...survey.variables.keys()].map((name) => env(name, ''))]
      .map((value) => value.replace(/^(?:sqlite:)?(?:\.\/)?/, ''))
      .filter((value) => /[/.$<]/.test(value));
  }

  /** The path of a SQLite database on the volume. Its locks and its log don't work between machines. */
  get database(): string | undefined {
    const identities = [...this.#sinks, ...this.#inputs.map(({ source }) => source.identity)];
    return this.#placesOf(identities).find(({ isDatabase, isOnVolume }) => isDatabase && isOnVolume)?.path;
  }

  /** The store would count rows as written that went with the pod's own disk. */
  refuseVanishingOutput(): void {
    const staged = this.#sinks.find((identity) => STAGED.test(identity));
    if (staged && !this.#hasVolume)
      throw new RefusedError(
        `rows for ${redact(staged)} wait on the disk, and would vanish with the pod. Give it a volume, with --volume`,
      );
    const lost = this.#placesOf(this.#sinks).find(({ isOnVolume }) => !isOnVolume);
    if (lost)
      throw new RefusedError(`the output ${redact(lost.path)} would vanish with the pod. ${this.#advice('Write')}`);
  }

  /** What is read once may be in the image, but nothing new arrives there. */
  refuseSealedInput(): void {
    const polled = this.#inputs.flatMap(({ polling, source }) => (polling ? source.identity : []));
    const sealed = this.#placesOf(polled).find(({ isOnVolume }) => !isOnVolume);
    if (sealed)
      throw new RefusedError(
        `nothing could arrive at ${redact(sealed.path)} in the pod's image. ${this.#advice('Poll')}`,
      );
  }

  get #inputs(): ReturnType<typeof inputsOf> {
    return this.#survey.jobs.flatMap(({ flows }) => flows.flatMap(inputsOf));
  }

  get #sinks(): string[] {
    const lanes = this.#survey.jobs.flatMap(({ flows }) => flows.flatMap((flow) => flow.lanes));
    return lanes.flatMap(({ destination }) => destination?.identity ?? []);
  }

  #placesOf(identities: string[]): LocalPlace[] {
    const lasting = this.#hasVolume ? [`${DATA}/`, process.cwd() + sep] : [];
    return identities.flatMap((identity) => {
      const [, within, path] = LOCAL.exec(identity) ?? [];
      if (!path || this.#unknown.some((value) => path.includes(value))) return [];
      return { path, isDatabase: within !== undefined, isOnVolume: lasting.some((at) => path.startsWith(at)) };
    });
  }

  #advice(verb: string): string {
    return this.#hasVolume ? `${verb} it under ${DATA}, or by a relative path` : 'Give it a volume, with --volume';
  }
}
