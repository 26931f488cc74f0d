#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { codeOf } from '../core/errors.ts';
import { addBackfillCommand } from './backfill.ts';
import { addCheckCommand } from './check.ts';
import { addDeadLettersCommand } from './dead-letters.ts';
import { EXIT, reportFailure } from './exit-codes.ts';
import { addHistoryCommands } from './history/commands.ts';
import { addInitCommand } from './init.ts';
import { addKubernetesCommands } from './k8s/commands.ts';
import { addResetCommand } from './reset.ts';
import { addResultsCommand } from './results.ts';
import { addRewindCommand } from './rewind.ts';
import { addRunCommand } from './run.ts';
import { addServeCommand } from './serve.ts';

const program = new Command('millrace')
  .description('Runs integration flows and batch jobs that survive being killed.')
  .version(manifest.version)
  .showHelpAfterError('(add --help for the options)')
  .exitOverride();

/** Whether a failure goes to stdout too. This hook comes first, since a later one may refuse the command. */
let json = false;
program.hook('preAction', (_, command) => void (json = command.opts<{ json?: boolean }>().json ?? false));

addInitCommand(program);
addRunCommand(program);
addServeCommand(program);
addBackfillCommand(program);
addCheckCommand(program);
addHistoryCommands(program);
addResultsCommand(program);
addDeadLettersCommand(program);
addResetCommand(program);
addRewindCommand(program);
addKubernetesCommands(program);

for (const command of program.commands)
  if (command.registeredArguments.some((argument) => argument.name() === 'params'))
    command.showHelpAfterError("(give a job's parameters as name=value, and add --help for the options)");

// A reader such as `head` may close the pipe when it has seen enough.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? process.exitCode : EXIT.failed));

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.refused;
  else reportFailure(error, json);
}
