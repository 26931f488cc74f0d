import type { Command } from 'commander';
import { resultsOption, storeOption } from '../store-option.ts';

const TARGET = "an execution's id, or a job's name for its latest";

const STATUS_HELP = `
A time is a day (2026-01-31, in UTC), a time with its zone (2026-01-31T08:00Z), or how long ago (2h).

Examples:
  millrace status
  millrace status payments file=march.csv
  millrace status --status failed,interrupted --since 1d
  millrace status --workers
  millrace status EXECUTION`;

const RESUME_HELP = `
It takes the module, the parameters, the working directory and --drain from the store. The store keeps no secrets, so
set the job's variables as for a run, and give secret parameters again. Its exit codes are those of run.`;

const PRUNE_HELP = `
That an instance completed is never forgotten. Cursors, unfinished work and dead letters stay.
Runs and the service prune by themselves, at most once an hour.`;

export function addHistoryCommands(program: Command): void {
  const command = (name: string, description: string): Command =>
    program.command(name).description(description).addOption(storeOption('here'));

  command('status', "list executions, newest first, or show one's steps, partitions and errors")
    .argument('[job]', "only this job's, or the id of the execution to show")
    .argument('[params...]', 'only those with these parameters, each as name=value')
    .option('--status <statuses>', 'only those with one of these, such as failed,interrupted')
    .option('--since <time>', 'only those that started at or after it')
    .option('--until <time>', 'only those that started before it')
    .option('--instance <id>', 'only those of this instance')
    .option('--latest', "only each job's latest")
    .option('--workers', 'list only the workers, with their labels and lanes')
    .option('--limit <count>', 'how many to list', '20')
    .option('--after <execution>', 'go on after this one')
    .option('--json', 'print them as one JSON array, or the one as an object')
    .addHelpText('after', STATUS_HELP)
    .action(async (job, pairs, flags) => (await import('./actions.ts')).status(job, pairs, flags));

  command('logs', "print an execution's stored log")
    .argument('<execution>', TARGET)
    .option('--step <name>', "only this step's lines")
    .option('--partition <id>', "only this partition's lines")
    .option('--level <level>', 'only lines of this level and above, such as warn')
    .option('--tail <count>', 'only the last lines')
    .option('-f, --follow', 'go on printing until the execution ends')
    .option('--json', 'print them as JSON Lines')
    .action(async (name, flags) => (await import('./actions.ts')).logs(name, flags));

  command('stop', 'have a running execution commit what is in flight and end, in whichever process it runs')
    .argument('<execution>', "an execution's id, or the name of a job that has one running")
    .option('--wait <duration>', 'how long to wait for it to end; 0s only asks', '1m')
    .option('--json', 'print the execution as one JSON object')
    .action(async (name, flags) => (await import('./actions.ts')).stop(name, flags));

  command('resume', 'go on, in this process, with the work of an execution that failed, was stopped or was killed')
    .argument('<execution>', TARGET)
    .argument('[params...]', 'secret parameters, and non-identifying ones to change, each as name=value')
    .option('--module <path>', 'where the flow module is now')
    .addOption(resultsOption())
    .option('--grace <duration>', 'how long a stop waits for the work in flight', '20s')
    .option('--json', 'print the summary on stdout, as one JSON object')
    .addHelpText('after', RESUME_HELP)
    .action(async (name, pairs, flags) => (await import('./actions.ts')).resume(name, pairs, flags));

  command('abandon', 'close the unfinished instance of an execution, so that nothing resumes it')
    .argument('<execution>', "an execution's id")
    .option('--json', 'print the execution as one JSON object')
    .action(async (id, flags) => (await import('./actions.ts')).abandon(id, flags));

  command('prune', 'remove old executions, with their steps and logs')
    .option('--older-than <duration>', 'this once, those that ended so long ago (default: the time to keep)')
    .option('--keep <duration>', "set the store's time to keep history, or 'forever' (at first 30d)")
    .option('--dry-run', 'only count')
    .option('--json', 'print the counts as one JSON object')
    .addHelpText('after', PRUNE_HELP)
    .action(async (flags) => (await import('./actions.ts')).prune(flags));
}
