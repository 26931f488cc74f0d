import { statSync } from 'node:fs';
import { RefusedError, type Sink, type SinkContext, type Writer } from 'millrace';
import { messageOf } from 'millrace/kit';
import { companionTemplates } from '../companions.ts';
import { noteOutput } from '../own-output.ts';
import { localPlace } from '../places/local.ts';
import { standardStreams } from '../places/pipe.ts';
import { namingDiskFaults } from './disk.ts';
import { openEncoder } from './encoder.ts';
import { checkTemplate, outputOf, PARTITION } from './file-names.ts';
import { growingFile, neverComplete } from './growing-file.ts';
import { onlyWithRows, outputBeside } from './supplement.ts';
import { isGzipped, type Output } from './output.ts';
import { listedAs } from './replay-list.ts';
import { forgetStaging } from './staging.ts';
import { standardOutput } from './standard-output.ts';
import { wholeFile } from './whole-file.ts';

/** Chooses the way of writing that suits the place, the options and the job. */
export function fileSink<T>(output: Output<T>): Sink<T> {
  const open: Sink<T>['openWriter'] = (context) => {
    const own = outputOf(output, context);
    const opening = openWriter(own, context as SinkContext<never>) as Promise<Writer<T>>;
    return namingDiskFaults(own.site.show(own.site.rest), opening);
  };
  return {
    identity: output.site.identity,
    ...(output.site.rest.includes(PARTITION) ? { inParallel: true } : { keepsOrder: true }),
    ...(!output.settings.overwrite && output.site.place !== standardStreams && { toReplace: 'overwrite: true' }),
    openWriter: open,
    supplement: (label) => supplementOf(output, label),
    forget: ({ family }) => forgetStaging(output, family),
  };
}

function supplementOf<T>(output: Output<T>, label: string): Sink<T> {
  const sink = fileSink(outputBeside(output, label));
  const open = onlyWithRows(sink.openWriter);
  return { ...sink, openWriter: output.site.place === standardStreams ? open : listedAs(label, output, open) };
}

async function openWriter<T>(output: Output<T>, context: SinkContext<never>): Promise<Pick<Writer<T>, 'close'>> {
  const { site, settings } = output;
  const { place } = site;
  const name = site.show(site.rest);
  const hasCompanions = companionTemplates(settings).length > 0;
  if (settings.bom && !settings.encoding.startsWith('utf-'))
    throw new RefusedError(`${settings.encoding} has no byte-order mark, so the option bom can't be met`);
  const encoder = await openEncoder(output, context);
  if (place === standardStreams) {
    if (settings.roll || settings.splitBy || hasCompanions)
      throw new RefusedError('stdout is one stream, so it has no roll, splitBy, checksum or marker');
    return standardOutput(output, encoder, context);
  }
  if (place !== localPlace && !place.write) throw new RefusedError(`${name} can be read, but not written to`);
  checkTemplate(output);
  noteOutput(site, context);
  if (place === localPlace) checkLocalPath(site.identity, name);
  if (context.polling && !settings.roll) {
    if (place !== localPlace) throw neverComplete(name, 'a file on another machine');
    if (settings.splitBy) throw neverComplete(name, 'files that are split by key');
    if (isGzipped(output)) throw neverComplete(name, 'a gzipped file');
    if (hasCompanions) throw neverComplete(name, 'a file with a checksum or a marker');
    return growingFile(output, encoder, context);
  }
  return settings.roll || settings.splitBy
    ? (await import('./many-files.ts')).ManyFiles.open(output, encoder, context)
    : wholeFile(output, encoder, context);
}

function checkLocalPath(path: string, name: string): void {
  try {
    if (statSync(path, { throwIfNoEntry: false })?.isFile() !== false) return;
  } catch (error) {
    throw new RefusedError(`${name} can't be written: ${messageOf(error)}`);
  }
  throw new RefusedError(`${name} is a folder, a device or a pipe, but a sink needs a file, or '-' for stdout`);
}
