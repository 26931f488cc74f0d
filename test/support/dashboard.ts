import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Browser, BrowserContextOptions, Locator } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import { startChromium } from '../../scripts/chromium.ts';
import { folder, root } from './folder.ts';
import { chromiumPath } from './server-check.ts';

let browser: Browser;

/** A suite that may call `visit`, and is skipped without Chromium. */
export function describeInChromium(name: string, define: () => void) {
  // oxlint-disable-next-line vitest/valid-title
  describe.runIf(chromiumPath)(name, { timeout: 120_000 }, () => {
    beforeAll(async () => void (browser = await startChromium(chromiumPath!)), 120_000);
    afterAll(() => browser?.close(), 120_000);
    define();
  });
}

/** A folder with a copy of flows/geocode.ts, so that its store is the folder's own. */
export function geocodeProject() {
  const project = folder();
  return { ...project, modules: [project.write('geocode.ts', readFileSync(join(root, 'flows/geocode.ts')))] };
}

/**
 * Opens a page. The test fails if the page asks for anything that is not under the address's folder, or has an error in
 * its console. The browser logs each refused request as one, so a test that causes those takes them from `errors`.
 */
export async function visit(address: string, options: BrowserContextOptions = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(30_000);
  const base = new URL('.', address).href;
  const requests: string[] = [];
  const errors: string[] = [];
  context.on('request', (request) => requests.push(request.url()));
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  page.on('pageerror', (error) => errors.push(error.message));
  onTestFinished(async () => {
    await context.close();
    expect(requests.filter((url) => !url.startsWith(base))).toEqual([]);
    expect(errors).toEqual([]);
  });
  await page.goto(address);
  return {
    page,
    requests,
    errors,
    card: (name: string) => page.getByRole('region', { name, exact: true }),
    press: (name: string) => page.getByRole('button', { name, exact: true }).click(),
    confirm: (name: string) => page.getByRole('dialog').getByRole('button', { name, exact: true }).click(),
    hasStatus: (text: string) => page.locator('h1 + .badge', { hasText: text }).waitFor(),
  };
}

/** The names and values in a description list. */
export async function factsIn(list: Locator) {
  const [names, values] = await Promise.all([
    list.locator('dt').allTextContents(),
    list.locator('dd').allTextContents(),
  ]);
  return Object.fromEntries(names.map((name, index) => [name, values[index]]));
}
