import { FatalError } from 'millrace';

const SAVE = "Save the sheet as 'CSV UTF-8', and read that with csv()";

/** How files that are no text begin, with their bytes as Latin-1. The first that fits names it. */
const SIGNATURES: [start: string, holds: RegExp, what: string][] = [
  ['PK\x03\x04', /opendocument\.spreadsheet/, `an OpenDocument spreadsheet (.ods). ${SAVE}`],
  ['PK\x03\x04', /\[Content_Types\]\.xml|_rels\/|xl\/|docProps\//, `an Excel workbook (.xlsx). ${SAVE}`],
  ['PK\x03\x04', /^/, 'a ZIP archive, or an Excel workbook (.xlsx). Unpack it, or save the sheet as CSV'],
  ['\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1', /^/, `an Excel workbook (.xls, or one with a password). ${SAVE}`],
  ['%PDF-', /^%PDF-\d/, 'a PDF document'],
  ['PAR1\x15', /^/, 'a Parquet file'],
];

/** Excel also saves workbooks as XML, which only `xml()` can make anything of. */
const WORKBOOK_XML = /^(?:\xEF\xBB\xBF)?<\?xml[^>]*>\s*<\?mso-application progid="Excel/;

export function refuseOtherFormats(bytes: Uint8Array, name: string, label: string): void {
  const start = Buffer.from(bytes.subarray(0, 512)).toString('latin1');
  const what =
    label !== 'xml()' && WORKBOOK_XML.test(start)
      ? `an Excel workbook in XML. ${SAVE}`
      : SIGNATURES.find(([signature, holds]) => start.startsWith(signature) && holds.test(start))?.[2];
  if (what) throw new FatalError(`${label} can't read ${name}: it is ${what}`);
}
