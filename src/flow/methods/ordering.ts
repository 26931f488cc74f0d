import { Holding } from './holding.ts';

export class Ordering<T, Open extends unknown[]> extends Holding<T, Open> {}
