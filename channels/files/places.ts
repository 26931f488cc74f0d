export type { FileChannel } from './file-channel.ts';
export type { FileOptions } from './file-options.ts';
export type { Location, PlacedPath } from './places/location.ts';
export type { Bytes, Entry, FileEntry, Place, ResumePoint } from './places/place.ts';
export { s3, type S3Options } from './places/s3.ts';
export { sftp, type SftpOptions } from './places/sftp.ts';
