import type { Command } from 'commander';
import { print, printable } from './output.ts';

const NEXT = `
  npm install
  npm test     # checks the types, and runs test/totals.test.ts
  npm start    # runs flows/totals.ts, which writes output/totals.csv

The manual will be in node_modules/millrace/docs. Begin with flows.md.`;

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('make a small project with a flow, sample input and a test')
    .argument('[folder]', 'where to make it. No file there is overwritten', '.')
    .action(init);
}

async function init(path: string): Promise<void> {
  const { folder, files } = await (await import('../init/init-project.ts')).initProject(path);
  await print(printable(`Made a project in ${folder}:\n${files.map((file) => `\n  ${file}`).join('')}`));
  await print(`\nIn that folder, run:\n${NEXT}`);
}
