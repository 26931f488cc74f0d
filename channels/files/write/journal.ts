import { setImmediate } from 'node:timers/promises';
import { deserialize, serialize } from 'node:v8';
import { joined, type Segments } from './segments.ts';

/** Two numbers of six bytes: a record's two lengths, or where the piece before a piece lies. */
const HEAD = 12;

const SMALL = 256 * 1024;

/** One of the files of a sink that has many. With no rows, it only holds the next number for its key. */
export interface Part {
  key: string;
  number: number;
  rows: number;
  size: number;
  /** The format's. */
  state: unknown;
  /** Where its last piece starts, and the length of that. */
  at: number;
  length: number;
}

/** What a commit has changed. */
export interface Change {
  /** Whether `open` are all that there are. */
  isFresh: boolean;
  open: Part[];
  /** Those that it has filled, which are published as this batch. */
  full: Part[];
  batch: string;
  /** The start of the period that the files belong to. */
  period: number;
}

/** Bytes for the end of a part. */
export interface Piece {
  part: Part;
  length: number;
  blocks: Iterable<Buffer>;
}

export function emptyPart(key: string, number: number): Part {
  return { key, number, rows: 0, size: 0, state: undefined, at: 0, length: 0 };
}

/**
 * All files of a sink in one stream, so that a commit takes one write and one sync however many it touches. Each record
 * has pieces, which point back to the one before them in their file, and then its change.
 */
export class Journal {
  readonly segments: Segments;

  constructor(segments: Segments) {
    this.segments = segments;
  }

  async *changes(): AsyncGenerator<Change> {
    for (let at = 0; at < this.segments.length;) {
      const [pieces, change] = numbersIn(this.segments.read(at, HEAD));
      yield deserialize(this.segments.read(at + HEAD + pieces, change)) as Change;
      at += HEAD + pieces + change;
      await setImmediate();
    }
  }

  /** It points each part at its new piece. */
  async append(pieces: readonly Piece[], change: Change): Promise<void> {
    const start = this.segments.length + HEAD;
    let at = start;
    const heads = pieces.map(({ part, length }) => {
      const head = headOf(part.at, part.length);
      part.at = at;
      part.length = length;
      at += HEAD + length;
      return head;
    });
    const serialized = serialize(change);
    function* record(): Generator<Buffer> {
      yield headOf(at - start, serialized.length);
      for (const [index, { blocks }] of pieces.entries()) {
        yield heads[index]!;
        yield* blocks;
      }
      yield serialized;
    }
    for (const block of joined(record())) await this.segments.append(block);
  }

  *blocksOf(part: Part): Generator<Buffer> {
    // The pieces are found last first. Those of a small file are read along with their heads, and held.
    const isSmall = part.size <= SMALL;
    const pieces: Iterable<Buffer>[] = [];
    for (let { at, length } = part; at > 0;) {
      const read = this.segments.read(at, isSmall ? HEAD + length : HEAD);
      pieces.push(isSmall ? [read.subarray(HEAD)] : this.segments.blocks(at + HEAD, length));
      [at, length] = numbersIn(read);
    }
    for (const blocks of pieces.toReversed()) yield* blocks;
  }
}

function headOf(first: number, second: number): Buffer {
  const head = Buffer.allocUnsafe(HEAD);
  head.writeUIntLE(second, head.writeUIntLE(first, 0, 6), 6);
  return head;
}

function numbersIn(head: Buffer): [number, number] {
  return [head.readUIntLE(0, 6), head.readUIntLE(6, 6)];
}
