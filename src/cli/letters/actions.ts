export { correct } from './correct.ts';
export { count, exportLetters, list, show } from './look.ts';
export { discard, replay } from './resolve.ts';
