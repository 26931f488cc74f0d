import { z } from 'zod';
import { count, named, pageOf, value } from './common.ts';

export const resultNames = pageOf(z.string());

export const result = named(
  'Result',
  z.object({
    sequence: count.describe('Counts all results that the collection has ever had, from 1.'),
    value,
    missed: count.describe('How many results the cap removed between the last one that was read and this one.'),
  }),
);

export const resultPage = z.object({
  items: z.array(result).describe('Oldest first.'),
  next: count.describe('The `after` that gives the results which follow.'),
});
