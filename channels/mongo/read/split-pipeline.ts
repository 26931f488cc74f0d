import type { Document } from 'mongodb';

/**
 * Splits off the last stages that only reshape each document and leave its order alone. They can run on a page once it
 * has been cut, where the server would run them on all that follows, and sort that without an index.
 */
export function splitPipeline(pipeline: Document[], order: string[]): { stages: Document[]; shaping: Document[] } {
  const cut = pipeline.findLastIndex((stage) => !order.every((field) => keeps(stage, field))) + 1;
  return { stages: pipeline.slice(0, cut), shaping: pipeline.slice(cut) };
}

function keeps({ $set, $addFields, $unset, $lookup, $project }: Document, field: string): boolean {
  const isApart = (path: unknown): boolean => String(path).split('.')[0] !== field.split('.')[0];
  if ($set ?? $addFields) return Object.keys(($set ?? $addFields) as Document).every(isApart);
  if ($unset) return [$unset].flat().every(isApart);
  if ($lookup) return isApart($lookup.as);
  if (!$project) return false;
  const isListed = $project[field] === 1 || $project[field] === true;
  return isListed || (field === '_id' && Object.keys($project as Document).every(isApart));
}
