import { whyUnstorable } from '../../core/codec.ts';
import { holdsSecret } from '../../core/holds-secret.ts';
import type { ExecutionRecord } from '../execution-record.ts';
import { displayParams, type GivenParams } from '../params.ts';

/** The parameters as history shows them, and all of them that a resume can be spared. */
export function storedParams(given: GivenParams): Pick<ExecutionRecord, 'params' | 'values' | 'withheld'> {
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  const params = displayParams(Object.fromEntries(entries));
  const values: [string, unknown][] = [];
  const withheld: string[] = [];
  for (const [name, value] of entries) {
    if (params[name] === value) continue;
    if (typeof value === 'string' || whyUnstorable(value) !== undefined) withheld.push(name);
    else if (!holdsSecret(name, value)) values.push([name, value]);
    else {
      withheld.push(name);
      params[name] = '***';
    }
  }
  return {
    params,
    ...(values.length > 0 && { values: Object.fromEntries(values) }),
    ...(withheld.length > 0 && { withheld }),
  };
}
