import type { IncomingMessage } from 'node:http';
import { Problem } from './problem.ts';

/** Reads a request's bytes, up to `limit`. `onBytes` hears of each piece, and may throw to turn the request away. */
export function readBody(incoming: IncomingMessage, limit: number, onBytes?: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const tooLarge = (): Problem => new Problem('too-large', `the body is larger than ${limit} bytes`);
    if (Number(incoming.headers['content-length']) > limit) throw tooLarge();
    const pieces: Buffer[] = [];
    let size = 0;
    function take(piece: Buffer): void {
      try {
        if ((size += piece.length) > limit) throw tooLarge();
        onBytes?.(piece.length);
        pieces.push(piece);
      } catch (error) {
        incoming.off('data', take);
        pieces.length = 0;
        reject(error);
      }
    }
    incoming.on('data', take);
    incoming.on('end', () => resolve(pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces)));
    incoming.on('error', () => reject(new Problem('invalid', 'the request ended before its body did')));
  });
}
