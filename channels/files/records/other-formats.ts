import { FatalError } from 'millrace';

const SAVE = "Save the sheet as 'CSV UTF-8', and read that with csv()";

const UNPACK = 'Unpack it first, as only gzip is read directly';

/** How files that are no text begin, with their bytes as Latin-1. The first that fits names it. */
const SIGNATURES: [start: string, holds: RegExp, what: string][] = [
  ['PK\x03\x04', /opendocument\.spreadsheet/, `an OpenDocument spreadsheet (.ods). ${SAVE}`],
  ['PK\x03\x04', /\[Content_Types\]\.xml|_rels\/|xl\/|docProps\//, `an Excel workbook (.xlsx). ${SAVE}`],
  ['PK\x03\x04', /^/, 'a ZIP archive, or an Excel workbook (.xlsx). Unpack it, or save the sheet as CSV'],
  ['\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1', /^/, `an Excel workbook (.xls, or one with a password). ${SAVE}`],
  ['%PDF-', /^%PDF-\d/, 'a PDF document'],
  ['PAR1\x15', /^/, 'a Parquet file'],
  ['BZh', /^BZh[1-9]1AY&/, `compressed with bzip2. ${UNPACK}`],
  ['\xFD7zXZ\0', /^/, `compressed with xz. ${UNPACK}`],
  ['\x28\xB5\x2F\xFD', /^/, `compressed with zstd. ${UNPACK}`],
  ['7z\xBC\xAF\x27\x1C', /^/, `a 7z archive. ${UNPACK}`],
  ['-----BEGIN PGP M', /^/, 'encrypted with PGP. Decrypt it first'],
  ['\xFF\xFE\0\0', /^/, 'in UTF-32. Save it as UTF-8'],
  ['\0\0\xFE\xFF', /^/, 'in UTF-32. Save it as UTF-8'],
];

/** Only `xml()` can make anything of these. */
const MARKUP: [start: RegExp, what: string][] = [
  [/^<\?xml[^>]*>\s*<\?mso-application progid="Excel/, `an Excel workbook in XML. ${SAVE}`],
  [/^(?:<!doctype html|<html[\s>])/i, 'a web page, such as one that asks to log in or reports an error'],
  [/^<\?xml\s/, 'XML. Read it with xml()'],
];

export function refuseOtherFormats(bytes: Uint8Array, name: string, label: string): void {
  const start = Buffer.from(bytes.subarray(0, 512)).toString('latin1');
  const text = start.replace(/^(?:\xEF\xBB\xBF)?\s*/, '');
  const markup = label === 'xml()' ? undefined : MARKUP.find(([pattern]) => pattern.test(text))?.[1];
  const what = markup ?? SIGNATURES.find(([signature, holds]) => start.startsWith(signature) && holds.test(start))?.[2];
  if (what) throw new FatalError(`${label} can't read ${name}: it is ${what}`);
}
