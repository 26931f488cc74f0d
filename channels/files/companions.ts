import type { FileSettings } from './file-options.ts';

/** The name of a file that stands beside another and speaks of it, such as its checksum. */
export function companionOf(name: string, template: string): string {
  const at = name.lastIndexOf('/') + 1;
  const base = name.slice(at);
  return (
    name.slice(0, at) + template.replaceAll(/\{(?:name|stem)\}/g, (field) => (field === '{name}' ? base : stemOf(base)))
  );
}

/** Without its extension, of which `.gz` is a part. */
export function stemOf(name: string): string {
  return name.replace(/(?<=[^/])\.[^./]*(?:\.gz)?$/i, '');
}

/** Whether all files of a folder have the same one. */
export function isShared(template: string): boolean {
  return !template.includes('{');
}

/** The marker comes last. */
export function companionTemplates({ checksum, ready }: FileSettings): string[] {
  return [checksum, ready?.marker].filter((template) => template !== undefined);
}
