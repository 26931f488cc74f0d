/** A date that also has microseconds, as databases keep them. They show in `toISOString`, and so in JSON. */
export class PreciseDate extends Date {
  /** Past the millisecond, from 1 to 999. */
  readonly microseconds: number;

  constructor(time: number, microseconds: number) {
    super(time);
    this.microseconds = microseconds;
  }

  override toISOString(): string {
    return `${super.toISOString().slice(0, -1)}${String(this.microseconds).padStart(3, '0')}Z`;
  }
}
