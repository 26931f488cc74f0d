import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root } from '../support/folder.ts';

/** Users rely on each of these names. Adding one is a promise, and removing one breaks their programs. */
const EXPORTS = {
  millrace: `
    BsonValue FatalError InDoubtError JobError OutageError PreciseDate QueueFullError RecordError RefusedError
    RowsRefusedError RunningElsewhereError ValidationError abandonExecution backfill branch checkJob chunkOperator
    correctDeadLetter countDeadLetters discardDeadLetters eachOf env exportDeadLetters findExecutions followLogs from
    getDeadLetter getExecution getRetention initProject interruptedExecutions job keepSecret latestExecutions
    listDeadLetters listExecutions listResults listWorkers liveFlows loadJob lookup metric metricsText nowhere
    observeResults openResults openSender openStore pageOfDeadLetters parallel pause pauseJob poll pruneHistory pusherTo
    read readLogs readResults replayDeadLetters resetJob results resumeExecution rewindJob runJob sequence serve
    setRetention sharedQueue startDryRun startJob startShard step stopExecution summarizeDeadLetters systemClock task
    toMermaid unpauseJob`,
  'millrace/channels': `CredentialsError HttpError amqp api csv fixedWidth json jsonl mongo s3 sftp sql webhook xml`,
  'millrace/kit': `
    Limiter SqliteLogSync abortable backoffDelay basicAuth basicAuthOf codeOf currentCall decode encode follow
    formatDuration inChannel isSecretName keepSecretInUse kindOf limitOptions loadDriver loadMongo loadPostgres messageOf
    mongoAddress openDispatcher option parseJson redact show sleep sqlServerAt steadyClock toJson traceCall`,
  'millrace/testing': `
    VirtualClock atEveryStep crashingStore fakeApi memorySink memorySource runThroughCrashes sinkChecks sourceChecks
    startTestJob testCrashes testJob`,
};

/** The words in a page's spans and blocks of code. */
function codeWordsOf(page) {
  const code = readFileSync(join(root, 'docs', page), 'utf8').match(/```[^]*?```|`[^`]+`/g) ?? [];
  return code.flatMap((text) => text.match(/\w+/g) ?? []);
}

const manual = readdirSync(join(root, 'docs')).filter((page) => page.endsWith('.md') && page !== 'architecture.md');

test('the package has these entry points and no others', () => {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  expect(Object.keys(exports).map((path) => path.replace('.', 'millrace'))).toEqual(Object.keys(EXPORTS));
});

test('the names of the exported types stay as they are', async () => {
  const { exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const lines = Object.entries<{ types: string }>(exports).flatMap(([path, { types }]) =>
    [...readFileSync(join(root, types), 'utf8').matchAll(/export (type )?\{(.*?)\}/gs)]
      .flatMap(([, allAreTypes, list]) => list.split(',').filter((item) => allAreTypes || /\btype /.test(item)))
      .flatMap((item) => item.trim().match(/\w+$/) ?? [])
      .map((name) => `${path.replace('.', 'millrace')} ${name}\n`)
      .toSorted(),
  );
  await expect(lines.join('')).toMatchFileSnapshot('exported-types.txt');
});

describe.each(Object.entries(EXPORTS))('%s', (entry, list) => {
  const names = list.trim().split(/\s+/);

  test('exports these values and no others', async () => {
    expect(Object.keys(await import(entry)).toSorted()).toEqual(names);
  });

  test('has each of them named in the manual', () => {
    const words = new Set((entry === 'millrace/kit' ? ['channels.md'] : manual).flatMap(codeWordsOf));
    expect(names.filter((name) => !words.has(name))).toEqual([]);
  });
});
