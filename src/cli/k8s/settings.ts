import { env } from '../../core/env.ts';
import { RefusedError } from '../../core/errors.ts';
import { type Option, option } from '../../core/options.ts';
import { MAX_PARTITIONS } from '../../core/partition.ts';
import { redact } from '../../core/secrets.ts';
import { countOption, labelsIn } from '../params.ts';
import { LONGEST_NAME } from './names.ts';
import { refuseUnsharedStore } from './shared-store.ts';

export type Kind = 'job' | 'cronjob' | 'deployment';

export interface K8sFlags {
  image?: string;
  store?: string;
  kind?: Kind;
  pods?: string;
  name?: string;
  namespace?: string;
  secret: string;
  volume?: string;
  cpu: string;
  memory: string;
  grace: string;
  ttl?: string;
  newInstance?: boolean;
  label?: string[];
  prometheus?: string;
  maxPods?: string;
  json?: boolean;
}

export interface Settings extends Omit<K8sFlags, 'image' | 'pods' | 'grace' | 'ttl' | 'maxPods'> {
  image: string;
  pods: number | undefined;
  maxPods: number | undefined;
  /** In seconds. */
  grace: number;
  ttl: number;
}

function matching(what: string, pattern: RegExp, longest: number = 253): Option<string | undefined> {
  return option.optional(
    option.define(what, (text) =>
      typeof text === 'string' && text.length <= longest && pattern.test(text) ? text : undefined,
    ),
  );
}

const WORDS = 'lower-case letters, digits and dashes';
const LABEL = String.raw`[a-z\d](?:[a-z\d-]*[a-z\d])?`;

const nameOption = matching(
  `at most ${LONGEST_NAME} ${WORDS}, from a letter on`,
  new RegExp(`^(?=[a-z])${LABEL}$`),
  LONGEST_NAME,
);
const namespaceOption = matching(`at most 63 ${WORDS}`, new RegExp(`^${LABEL}$`), 63);
const objectOption = matching(`a name of ${WORDS}`, new RegExp(String.raw`^${LABEL}(?:\.${LABEL})*$`));
const imageOption = matching("an image's name, such as example.com/flows:1", /^\w[\w.:/@-]*$/, 512);
const cpuOption = matching('a number of cores, such as 2 or 500m', /^(?=.*[1-9])(?:\d+m|\d+(?:\.\d{1,3})?)$/);
const memoryOption = matching('a size such as 512Mi or 2Gi', /^(?=.*[1-9])\d+(?:\.\d+)?[MGT]i?$/);

const seconds = (text: string, flag: string): number => Math.ceil(option.duration(text, flag) / 1000);

export function settingsOf(flags: K8sFlags): Settings {
  refuseUnsharedStore(flags.store ?? env('MILLRACE_STORE', ''));
  const image = imageOption(flags.image, '--image');
  if (image === undefined) throw new RefusedError('name the image that has the module, with --image');
  nameOption(flags.name, '--name');
  namespaceOption(flags.namespace, '--namespace');
  objectOption(flags.secret, '--secret');
  objectOption(flags.volume, '--volume');
  cpuOption(flags.cpu, '--cpu');
  memoryOption(flags.memory, '--memory');
  const { prometheus } = flags;
  if (prometheus !== undefined) {
    if (!/^https?:$/.test(URL.parse(prometheus)?.protocol ?? ''))
      throw new RefusedError('--prometheus must be an http:// or https:// URL');
    if (redact(prometheus) !== prometheus)
      throw new RefusedError(
        "--prometheus would put a secret in the manifest. Give it to KEDA's TriggerAuthentication",
      );
  } else if (flags.maxPods) throw new RefusedError('--max-pods is for scaling, which needs --prometheus');
  return {
    ...flags,
    image,
    label: labelsIn(flags.label ?? []),
    pods: podsOption(flags.pods, '--pods'),
    maxPods: podsOption(flags.maxPods, '--max-pods'),
    grace: seconds(flags.grace, '--grace'),
    ttl: seconds(flags.ttl ?? '1d', '--ttl'),
  };
}

function podsOption(text: string | undefined, flag: string): number | undefined {
  const count = text === undefined ? undefined : countOption(text, flag);
  if (count && count > MAX_PARTITIONS) throw new RefusedError(`${flag} must be at most ${MAX_PARTITIONS}`);
  return count;
}
