import type { StandardSchemaV1 } from '@standard-schema/spec';
import { option } from './options.ts';

export const schemaOption = option.define('a Standard Schema, such as a zod object', (value) =>
  (value as Partial<StandardSchemaV1> | null | undefined)?.['~standard'] ? (value as StandardSchemaV1) : undefined,
);
