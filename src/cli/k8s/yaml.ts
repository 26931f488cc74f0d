import { Document, Scalar, visit } from 'yaml';
import type { Manifest } from './pod-template.ts';

/** Kubernetes reads YAML 1.1, to which these are line breaks or not allowed. JSON's escapes leave them as they are. */
const UNSAFE = /[\u007F-\u009F\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;

const PLAIN = /^(?:[a-z/]|--[a-z])[\w./=-]*$/i;

export function escapeUnsafe(quoted: string): string {
  return quoted.replaceAll(UNSAFE, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function toYaml(manifest: Manifest): string {
  const document = new Document(manifest, { schema: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === 'string' && !PLAIN.test(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return escapeUnsafe(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true })).trimEnd();
}
