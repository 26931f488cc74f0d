import { RecordError } from '../core/errors.ts';

/** An error's text names this many issues. */
const NAMED_ISSUES = 5;

export interface ValidationIssue {
  /** Such as `lines[2].amount`. It is empty for the message as a whole. */
  field: string;
  message: string;
}

export class ValidationError extends RecordError {
  override name = 'ValidationError';
  readonly issues: readonly ValidationIssue[];

  constructor(issues: readonly ValidationIssue[]) {
    const named = issues
      .slice(0, NAMED_ISSUES)
      .map(({ field, message }) => `${field ? `the field '${field}'` : 'the message'} is not valid: ${message}`);
    const more = issues.length > NAMED_ISSUES ? [`and ${issues.length - NAMED_ISSUES} more`] : [];
    super([...named, ...more].join('; ') || 'the message is not valid');
    this.issues = issues;
  }
}
