// All that needs the driver, which is loaded when a channel is first opened.
export { Place } from './place.ts';
export { openChangeReader } from './read/change-reader.ts';
export { openFinder } from './read/document-finder.ts';
export { cutDocuments } from './read/document-ranges.ts';
export { openCollectionReader, openQueryReader, type Order, seekDocuments } from './read/open-reader.ts';
export { forgetFamily } from './write/forget.ts';
export { readMarker } from './write/marker.ts';
export { openCollectionWriter, openModifyWriter, openOperationsWriter } from './write/open-writer.ts';
