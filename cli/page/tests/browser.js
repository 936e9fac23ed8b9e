// A browser for a file of tests, and what they all do in it. With SCREENSHOTS=DIR it takes pictures.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, afterEach } from "node:test";
import { chromium } from "playwright-core";

const ON_DISK = { "": "index.html", "page.js": "dist/page.js", "page.css": "dist/page.css" };
const PATIENCE_MS = 30_000;

let browser;
const faults = [];

export function program(...names) {
  const paths = names.flatMap((name) => process.env.PATH.split(":").map((folder) => `${folder}/${name}`));
  return paths.find(existsSync);
}

/** Opens a window with empty storage. Its test fails on an error, or a request to anywhere else. */
export async function open(link, place = "", width = 1280) {
  browser ??= await chromium.launch({
    executablePath: program("chromium", "chromium-browser", "google-chrome"),
    args: [
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
  const context = await browser.newContext({ viewport: { width, height: 800 } });
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("weberror", (error) => faults.push(error.error().stack));
  context.on("request", (it) => it.url().startsWith(link) || faults.push(`asked for ${it.url()}`));
  context.on("console", (it) => /Content Security|Trusted/.test(it.text()) && faults.push(it.text()));
  // A page that is open already learns late of its first route, and a request could slip past `hold`.
  await context.route(`${link}api/*/*`, (route) => route.fallback());
  if (process.env.LONCA_PAGE_FROM_DISK) await serveFromDisk(context, link);
  const page = await context.newPage();
  await page.goto(link + place);
  await page.getByText("signing as").waitFor({ state: "attached" });
  return page;
}

/** Tries a new bundle without building the program again. The server's headers still apply. */
async function serveFromDisk(context, link) {
  for (const [name, file] of Object.entries(ON_DISK)) {
    await context.route(link + name, async (route) => {
      await route.fulfill({
        response: await route.fetch(),

        path: `${import.meta.dirname}/../${file}`,
      });
    });
  }
}

/** Opens a change, and waits for its files. */
export async function read(link, seq, width) {
  const page = await open(link, `#/entry/${seq}`, width);
  await page.locator(".file").first().waitFor();
  return page;
}

afterEach(async () => {
  await Promise.all(browser?.contexts().map((context) => context.close()) ?? []);
  assert.deepEqual(faults.splice(0), []);
});
after(() => browser?.close());

export const region = (page, name) => page.getByRole("region", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const shows = (within, text) => within.getByText(text).first().waitFor();
export const stands = (page, state) => page.locator(".standing .tag", { hasText: state }).waitFor();
export const armed = (page) => page.locator("dialog .approve[aria-disabled=false]").waitFor();

export async function approve(page) {
  await page.locator(".bar .approve:enabled").click();
  await armed(page);
  await page.keyboard.press("Control+Enter");
}

/** The verdicts that the page sends from now on. */
export function verdicts(page) {
  const sent = [];
  page.on("request", (request) => request.method() === "POST" && sent.push(request.postDataJSON()));
  return sent;
}

/** Keeps the matching requests from the server until the result is called. */
export async function hold(page, pattern) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(pattern, (route) => released.then(() => route.fallback()));
  return release;
}

export function isInView(locator) {
  return locator.evaluate((element) => {
    const { top, bottom, left, right } = element.getBoundingClientRect();
    return top >= -1 && left >= 0 && bottom <= innerHeight + 1 && right <= innerWidth;
  });
}

export async function photograph(page, name) {
  if (!process.env.SCREENSHOTS) return;
  const size = page.viewportSize();
  for (const width of [1280, 700, 390]) {
    await page.setViewportSize({ width, height: 800 });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}-${colorScheme}.png` });
    }
  }
  await page.setViewportSize(size);
}
