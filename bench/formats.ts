import { ok, strictEqual } from 'node:assert';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import PQueue from 'p-queue';
import { type Format, LAYOUTS, writeExpected } from './formats/layouts.ts';
import { payment, Sums } from './formats/payments.js';
import { compete, type Contender, isChosen, isChosenCase, type Target } from './support/contest.ts';
import { type Database, withDatabase } from './support/databases.ts';
import { type Finished, projectFile, timeFlow, timeNode } from './support/programs.ts';
import { timeSpringBatch } from './support/spring-batch.ts';

type Work = 'read' | 'write';

/** Reads the file and prints its sums, or writes it. */
type Program = (file: string, folder: string) => Promise<Finished>;

const FORMATS = Object.keys(LAYOUTS) as Format[];

const BARE_PARSERS: Partial<Record<Format, string>> = { jsonl: 'JSON.parse', json: '@streamparser/json', xml: 'saxes' };

/** Each format is read into typed rows that are summed, and written from rows that are computed. */
export async function benchFormats(base: string): Promise<void> {
  await withDatabase('postgres', async (repository) => {
    for (const format of FORMATS) {
      await timeFormat(base, repository, format, 10);
      await timeFormat(base, repository, format, 1e6);
    }
  });
  await measureMemory(base, 1e7);
}

async function timeFormat(base: string, repository: Database, format: Format, count: number): Promise<void> {
  const expected = join(base, 'expected');
  writeExpected(expected, format, count);
  const sums = sumsOf(count);
  const bare = BARE_PARSERS[format];
  for (const work of ['read', 'write'] as const) {
    const checked = (program: Program): Contender =>
      work === 'read' ? reading(program, expected, sums) : writing(program, expected);
    const spring = (...jvmOptions: string[]): Contender =>
      checked((file) =>
        timeSpringBatch(base, repository, {
          name: work,
          file,
          chunk: 10_000,
          jvmOptions: [`-Dformat=${format}`, `-Dcount=${count}`, ...jvmOptions],
        }),
      );
    const contenders: Record<string, Contender> = {};
    // A job of ten rows ends sooner with only the JVM's quick compiler.
    if (!bare) contenders['Spring Batch'] = count > 10 ? spring() : spring('-XX:TieredStopAtLevel=1');
    else if (work === 'read')
      contenders[bare] = checked((file) => timeNode([projectFile('bench/peers/bare-parsers.js'), format, file]));
    contenders.Millrace = checked(millrace(format, work, count));
    const target: Target = bare ? ['Millrace', 0.7, bare] : ['Millrace', 2, 'Spring Batch'];
    const title = `${format}: ${work} ${count.toLocaleString('en')} rows`;
    await compete(base, { title, count, rounds: 3, contenders, targets: bare && count === 10 ? [] : [target] });
  }
}

/** What is written is checked by reading it. Only memory is measured, so two formats run at a time, the slowest first. */
async function measureMemory(base: string, count: number): Promise<void> {
  const title = `peak memory at ${count.toLocaleString('en')} rows`;
  if (!isChosen('Millrace') || !isChosenCase(title)) return;
  console.log(`\n${title}`);
  const sums = sumsOf(count);
  const measure = async (format: Format): Promise<void> => {
    const folder = join(base, format);
    const file = join(folder, 'large');
    for (const work of ['write', 'read']) mkdirSync(join(folder, work), { recursive: true });
    const written = await millrace(format, 'write', count)(file, join(folder, 'write'));
    const read = await reading(millrace(format, 'read', count), file, sums)(join(folder, 'read'));
    rmSync(folder, { recursive: true });
    console.log(
      `  ${format.padEnd(12)}writing ${Math.round(written.megabytes)} MB, reading ${Math.round(read.megabytes)} MB`,
    );
  };
  await new PQueue({ concurrency: 2 }).addAll(FORMATS.toReversed().map((format) => () => measure(format)));
}

function millrace(FORMAT: Format, WORK: Work, count: number): Program {
  return (FILE, folder) => timeFlow('bench/flows/formats.js', folder, { FORMAT, WORK, FILE, COUNT: String(count) });
}

function reading(program: Program, file: string, sums: string): Contender {
  return async (folder) => {
    const finished = await program(file, folder);
    strictEqual(/^[\d,]+$/m.exec(finished.stdout)?.[0], sums);
    return finished;
  };
}

function writing(program: Program, expected: string): Contender {
  return async (folder) => {
    const file = join(folder, 'written');
    const finished = await program(file, folder);
    ok(readFileSync(file).equals(readFileSync(expected)), 'the output must have the expected bytes');
    return finished;
  };
}

function sumsOf(count: number): string {
  const sums = new Sums();
  for (let id = 1; id <= count; id++) sums.add(payment(id));
  return sums.values.join();
}
