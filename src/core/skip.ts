import { type CheckedChoice, describeChoice, type ErrorChoice, errorChoiceOptions } from './error-match.ts';
import type { Phase } from './fault.ts';
import { type Option, option } from './options.ts';

export interface SkipOptions extends ErrorChoice {
  /** How many bad records may become dead letters, over all executions: a count, or a share of those read, such as `1%`. */
  limit: number | `${number}%`;
  /** Where they may fail. Default: anywhere. */
  during?: Phase | readonly Phase[];
}

export interface SkipRule extends CheckedChoice {
  limit: { count: number } | { percent: number };
  during: Phase[] | undefined;
  /** Says which errors it takes, and so names their count. Empty if it takes all. */
  label: string;
  /** Set where it goes on from earlier flows: the name of their count, and how many they have left to it. */
  rest?: { name: string; count: number };
}

export const SKIP_ALL: SkipRule = {
  limit: { count: Infinity },
  on: undefined,
  except: undefined,
  during: undefined,
  label: '',
};

const phase = option.oneOf('read', 'process', 'write');

const ruleOptions = option.object({
  limit: option.define("a whole number, 0 or more, or a share such as '1%'", (value): SkipRule['limit'] | undefined => {
    if (Number.isSafeInteger(value) && (value as number) >= 0) return { count: value as number };
    const percent = typeof value === 'string' && /^\d+(?:\.\d+)? ?%$/.test(value) ? parseFloat(value) : NaN;
    return percent <= 100 ? { percent } : undefined;
  }),
  during: option.optional((value, label) =>
    Array.isArray(value) ? option.listOf(phase)(value, label) : [phase(value, label)],
  ),
  ...errorChoiceOptions,
});

/** One rule, or a list of which the first that fits an error counts it. */
export const skipOption: Option<SkipRule[]> = (value, label) => {
  if (value === undefined) return [];
  const rules = Array.isArray(value) ? option.listOf(ruleOptions)(value, label) : [ruleOptions(value, label)];
  const seen = new Set<string>();
  return rules.map((rule) => {
    let words = [describeChoice(rule), rule.during && `during ${rule.during.join(', ')}`].filter(Boolean).join(' ');
    if (seen.has(words)) words += ` (rule ${seen.size + 1})`;
    seen.add(words);
    return { ...rule, label: words };
  });
};
