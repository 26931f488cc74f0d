/** A way to write text so that only what has committed is ever seen. `Written` says where that is. */
export interface CommittedFile<Written> {
  append(bytes: Buffer): Promise<Written>;
  committed(written: Written): void | Promise<void>;
  close(complete: boolean, closing?: Buffer): Promise<void>;
}

export interface FileSettings {
  overwrite: boolean;
  /** The text of a complete file that got no rows. */
  emptyText: string;
}
