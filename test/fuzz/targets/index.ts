import * as addresses from './addresses.ts';
import * as cells from './cells.ts';
import * as files from './files.ts';
import * as headers from './headers.ts';
import * as notations from './notations.ts';
import * as options from './options.ts';
import * as times from './times.ts';
import * as values from './values.ts';

export const TARGETS = { ...options, ...notations, ...times, ...headers, ...values, ...addresses, ...cells, ...files };
