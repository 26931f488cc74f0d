import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { buildPeer } from './build-peer.ts';
import type { Database } from './databases.ts';
import { type Finished, program, timeProcess } from './programs.ts';

export interface SpringJob {
  name: 'load' | 'badRows' | 'export' | 'read' | 'write';
  /** The CSV file to read or write. */
  file: string;
  chunk: number;
  jvmOptions?: string[];
}

/**
 * Times bench/peers/spring-batch, with all that Spring Boot's guide to packaging advises for a fast start on Java 17: an
 * extracted jar, ahead-of-time processing and class data sharing. `base` must last as long as the database.
 */
export async function timeSpringBatch(
  base: string,
  database: Pick<Database, 'jdbcUrl'>,
  job: SpringJob,
): Promise<Finished> {
  const java = program('java', 'default-jdk-headless');
  const folder = await buildPeer('spring-batch', async (copy) => {
    await timeProcess(program('mvn', 'maven'), ['--batch-mode', '--quiet', '--file', copy, 'package']);
    const jar = join(copy, 'target/payments.jar');
    await timeProcess(java, ['-Djarmode=tools', '-jar', jar, 'extract', '--destination', join(copy, 'extracted')]);
  });
  const run = (...jvmOptions: string[]): Promise<Finished> =>
    timeProcess(java, [
      // For a job with one thread, this collector is both faster and smaller than the default.
      '-XX:+UseSerialGC',
      '-Dspring.aot.enabled=true',
      ...jvmOptions,
      '-jar',
      join(folder, 'extracted/payments.jar'),
      `--spring.datasource.url=${database.jdbcUrl}`,
      `--spring.batch.job.name=${job.name}`,
      `--file=${job.file}`,
      `--chunk=${job.chunk}`,
      `run=${randomUUID()}`,
    ]);

  const classes = join(base, 'spring-batch.jsa');
  if (!existsSync(classes)) {
    // This run archives the classes and creates the job repository's tables, and stops before the job.
    await run(
      `-XX:ArchiveClassesAtExit=${classes}`,
      '-Dspring.batch.jdbc.initialize-schema=always',
      '-Dspring.context.exit=onRefresh',
    );
  }
  return run(`-XX:SharedArchiveFile=${classes}`, ...(job.jvmOptions ?? []));
}
