// What a plain run doesn't need, and so doesn't load.
export { abandon } from './abandon.ts';
export { logs } from './logs.ts';
export { prune } from './prune.ts';
export { resume } from './resume.ts';
export { status } from './status.ts';
export { stop } from './stop.ts';
