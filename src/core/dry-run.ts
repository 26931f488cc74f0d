/** Present while a job is only being tried out. Nothing outside the process may then be changed. */
export interface DryRun {
  /** Reports what would have been done, such as `POST https://example.com/orders`, and with which value. */
  withhold(action: string, value?: unknown): void;
}
