import { codeOf, RefusedError } from './errors.ts';

/** Loads an optional peer dependency, or a module that needs one. `label` names what the user has asked for. */
export async function loadDriver<T>(label: string, driver: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (!codeOf(error)?.endsWith('MODULE_NOT_FOUND')) throw error;
    throw new RefusedError(`${label} needs its driver. Install it with: npm install ${driver}`);
  }
}
