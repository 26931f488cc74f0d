import type { ChannelContext } from 'millrace';

/**
 * Somewhere that keeps files by path, whatever their format. Paths are joined by `/`. It throws `OutageError` while it is
 * down, `FatalError` if one file can't be had, and `RefusedError` if none can.
 */
export interface Place {
  /** What stands before a path to name a file, such as `s3://bucket/`. It holds no secret. */
  readonly identity: string;
  /**
   * Undefined if there is no such file. The context's signal fires when the bytes are no longer wanted. It may start
   * at `from.offset` if it is sure that the file still is `from.version`.
   */
  read(path: string, context: ChannelContext, from?: ResumePoint): Promise<Bytes | undefined>;
  /** What lies right in a folder, whose path is empty or ends in `/`. Undefined if there is no such folder. */
  list?(folder: string, context: ChannelContext): Promise<Entry[] | undefined>;
  /** Copies a file of this machine to a path, where it appears only when whole. False if that is taken and must stay. */
  write?(path: string, context: ChannelContext, upload: Upload): Promise<boolean>;
}

export interface Upload {
  /** Its path on this machine, which is the same at each try. */
  file: string;
  /** Whether a file that has the name may be replaced. */
  replace: boolean;
  /**
   * For a place that sends to a hidden name and then renames: whether an earlier try had sent it all. If so and the
   * hidden file is gone, it has had its name, and must not be sent again.
   */
  wasSent: boolean;
  /** Durably sets what later tries get as `wasSent`. */
  noteSent: (isSent: boolean) => Promise<void>;
}

export interface ResumePoint {
  offset: number;
  version: string;
}

export interface Bytes {
  /** Each need be valid only until the next is asked for. */
  blocks: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Of the whole file. If fewer bytes come, that is an outage. */
  size?: number | undefined;
  /** Changes whenever the content does. */
  version?: string | undefined;
  /** Where in the file the blocks start. Default 0. */
  offset?: number | undefined;
  /** Set if a lost connection would look like the end of the file. */
  mayBeCut?: boolean | undefined;
}

export type Entry = FileEntry | { name: string; isFolder: true };

export interface FileEntry {
  name: string;
  isFolder?: false;
  /** The same as `read` gives. */
  version: string;
  /** In bytes. An inbox takes an empty file only if a companion vouches for it. */
  size?: number | undefined;
  /** In milliseconds since 1970. An inbox takes the oldest file first. */
  modified?: number | undefined;
  /** Moves it to a path of the same place, making folders as needed. False if it has changed or gone since it was listed. */
  move?(path: string, context: ChannelContext): Promise<boolean>;
}
