import { type Option, option } from '../../core/options.ts';
import type { StepWork } from './step-work.ts';
import { type FromEarlier, fromEarlier } from './step.ts';

export interface CommandOptions {
  /** More arguments, which may depend on earlier outcomes. */
  args?: FromEarlier<readonly string[]>;
  /** Default: the working directory. */
  cwd?: string;
  /** Added to the process's own variables. */
  env?: Readonly<Record<string, string>>;
  /** The exit codes with which it has completed. Default `[0]`. */
  okCodes?: readonly number[];
}

export interface CommandResult {
  exitCode: number;
  /** The last 8,192 characters, with secrets masked and no white space around them. */
  stdout: string;
}

export type CommandSettings = { [Name in keyof typeof commandOptions]: ReturnType<(typeof commandOptions)[Name]> };

const argument = option.define('text with no NUL in it', (value) =>
  typeof value === 'string' && !value.includes('\0') ? value : undefined,
);
const argumentsOption = option.listOf(argument);

export const commandOptions = {
  args: option.withDefault(
    (value, label) => (typeof value === 'function' ? value : argumentsOption(value, label)),
    [],
  ) as Option<FromEarlier<string[]>>,
  cwd: option.optional(option.text),
  env: option.optional(option.recordOf(argument)),
  okCodes: option.withDefault(option.listOf(option.wholeNumber(0)), [0]),
};

export function commandWork(
  command: unknown[],
  { args, ...settings }: CommandSettings,
  label: string,
): StepWork<CommandResult> {
  const program = option.text(command[0], `${label}: the program`);
  const fixed = argumentsOption(command, `${label}: command`).slice(1);
  return {
    kind: 'command',
    description: [program, ...fixed, ...(typeof args === 'function' ? ['…'] : args)].join(' '),
    hasEffects: true,
    async run(context) {
      const more = argumentsOption(fromEarlier(args, context), 'args');
      const { runCommand } = await import('./run-command.ts');
      return { value: await runCommand({ program, args: [...fixed, ...more], ...settings }, context) };
    },
  };
}
