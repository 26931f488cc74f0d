import { FatalError } from 'millrace';

/** The file of a database is not there. */
export class NoDatabaseError extends FatalError {}
