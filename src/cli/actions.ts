// What a plain run doesn't need, and so doesn't load.
export { check } from './check-action.ts';
export { dryRunDisplay } from './dry-run/display.ts';
export { openDryRun } from './dry-run/dry-run.ts';
export { watch } from './dry-run/watch.ts';
export { reset } from './repair/reset-action.ts';
export { rewind } from './repair/rewind-action.ts';
