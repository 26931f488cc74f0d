#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { codeOf, kindOf, messageOf } from '../core/errors.ts';
import { redact } from '../core/secrets.ts';
import { addDeadLettersCommand } from './dead-letters.ts';
import { EXIT } from './exit-codes.ts';
import { addResultsCommand } from './results.ts';
import { addRunCommand } from './run.ts';
import { addStatusCommand } from './status.ts';

const program = new Command('millrace')
  .description('Runs integration flows and batch jobs that survive being killed.')
  .version(manifest.version)
  .showHelpAfterError('(add --help for the options)')
  .exitOverride();

addRunCommand(program);
addStatusCommand(program);
addResultsCommand(program);
addDeadLettersCommand(program);

// A reader such as `head` may close the pipe when it has seen enough.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? process.exitCode : EXIT.failed));

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.refused;
  } else {
    process.stderr.write(`error: ${redact(messageOf(error))}\n`);
    process.exitCode = kindOf(error) === 'refused' ? EXIT.refused : EXIT.failed;
  }
}
