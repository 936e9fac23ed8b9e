// Reading a change: every kind of file, at every size, by keyboard and in a narrow window.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { button, isInView, open, photograph, read, region, shows } from "./browser.js";
import { numbered, Shop } from "./shop.js";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const PRICES = numbered(120, (number) => `PRICE_${number} = round(${number} * rate, 2)`);
const MOVED = numbered(30, (number) => `moved ${number}`);

const shop = new Shop();
let kinds, sixty;
before(async () => {
  await shop.init({
    "prices.py": PRICES,
    "before.txt": MOVED,
    "gone.txt": "gone\n",
    "dos.txt": "one\ntwo\n",
    "run.sh": "echo run\n",
  });
  await shop.hire("kinds");
  await shop.sh("cd ~/kinds; ln -s prices.py link; chmod +x run.sh");
  kinds = await shop.propose("kinds", "One of each kind", {
    "prices.py": PRICES.replace("(60 * rate", "(60 * discount"),
    "before.txt": null,
    "after.txt": MOVED.replace("moved 15\n", "edited 15\n"),
    "gone.txt": null,
    "dos.txt": "one\r\ntwo\r\n",
    "logo.png": Buffer.from(PIXEL, "base64"),
    Makefile: "all:",
  });
  const parts = Array.from({ length: 60 }, (_, it) => [`parts/${it + 10}.txt`, numbered(120)]);
  sixty = await shop.propose("sixty", "Sixty files", Object.fromEntries(parts));
  await shop.serve();
});
after(() => shop.close());

const elements = (page) => page.evaluate(() => document.querySelectorAll("*").length);

test("a rename is one file, with its edit marked", async () => {
  const page = await read(shop.link, kinds);
  const file = region(page, "after.txt");
  await shows(file, "before.txt → after.txt");
  assert.deepEqual(await file.locator(".diff-code-insert").allTextContents(), ["edited 15"]);
  assert.equal(await file.locator(".diff-code-edit").count(), 2);
  assert.equal(await region(page, "before.txt").count(), 0);
  await photograph(page, "kinds");
});

test("images, line endings, links, modes and deletions are said in words", async () => {
  const page = await read(shop.link, kinds);
  await shows(region(page, "logo.png"), "After · 1 × 1 · 70 bytes");
  assert.equal(await region(page, "logo.png").locator(".counts, .diff").count(), 0);
  await shows(region(page, "dos.txt"), "Line endings change from LF to CRLF.");
  await shows(region(page, "link"), "It is a symbolic link.");
  await shows(region(page, "run.sh"), "is now an executable file");
  await shows(region(page, "gone.txt"), "deleted");
  await shows(region(page, "Makefile"), "No newline at the end");
  await page.getByText("Symbols that it touches").click();
  await page.locator(".background pre").waitFor();
  assert.doesNotMatch(await page.locator("body").innerText(), /`|<file>|line 0|120000/);
  await region(page, "gone.txt").evaluate((it) => it.scrollIntoView());
  await photograph(page, "kinds-below");
});

test("a diff has colours, more context on demand, and two layouts", async () => {
  const page = await read(shop.link, kinds);
  const file = region(page, "prices.py");
  await file.locator(".syntax-number").first().waitFor();
  await file.getByRole("button", { name: /hidden lines/ }).click();
  await shows(file.locator("tr", { hasText: "PRICE_40 =" }), /^40$/);
  for (const last of [80, 100, 120]) {
    await file.locator(".gap button").last().click();
    await shows(file, `PRICE_${last} =`);
  }
  assert.equal(await file.locator(".gap button").count(), 1);
  await page.keyboard.press("s");
  await file.locator(".diff-split .diff-code-insert").scrollIntoViewIfNeeded();
  await photograph(page, "split");
});

test("sixty files have a list with counts, fold, and leave the answers in view", async () => {
  const page = await read(shop.link, sixty);
  assert.equal(await page.locator(".file-list li", { hasText: "+120" }).count(), 60);
  assert.ok((await page.locator(".diff-line").count()) < 2000);
  await photograph(page, "sixty");
  await page.getByRole("link", { name: "parts/60.txt" }).click();
  const file = region(page, "parts/60.txt");
  await file.locator(".diff").waitFor();
  assert.ok(await isInView(file.locator(".diff-line").first()));
  assert.ok(await isInView(button(page, "Approve")));
  await page.keyboard.press("v");
  await file.locator(".diff").waitFor({ state: "detached" });
  await page.reload();
  await shows(page, "1 seen");
});

test("a lockfile and a huge line start folded, and are drawn in parts", async () => {
  const change = await shop.propose("huge", "Huge files", {
    "yarn.lock": numbered(30_000),
    "bundle.min.js": `${"var a=1;".repeat(450_000)}theEnd()\n`,
  });
  const page = await read(shop.link, change);
  assert.equal(await page.locator(".diff").count(), 0);
  const lock = region(page, "yarn.lock");
  await button(lock, "yarn.lock").click();
  await button(lock, "Last").first().click();
  await shows(lock, "line 30000");
  await button(lock, "Previous").first().click();

  const bundle = region(page, "bundle.min.js");
  await button(bundle, "bundle.min.js").click();
  await bundle.getByText("This line is cut").click();
  await button(bundle, "Last").click();
  await shows(bundle, "theEnd()");
  assert.ok((await elements(page)) < 6000);
  assert.ok((await page.locator("body").textContent()).length < 100_000);
  await photograph(page, "huge");
});

test("keys scroll the diff and the list, and news disturbs neither focus nor selection", async () => {
  const page = await open(shop.link);
  await page.setViewportSize({ width: 1280, height: 200 });
  await page.keyboard.type("jj");
  await region(page, "parts/10.txt").waitFor();
  assert.ok(await isInView(page.locator(".requests [aria-current]")));
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.keyboard.type("nn");
  assert.equal(await page.locator(":focus").getAttribute("aria-label"), "parts/11.txt");
  const scrolled = await page.evaluate(() => scrollY);
  await page.keyboard.press("PageDown");
  await page.waitForFunction((from) => scrollY > from, scrolled);

  await page
    .locator(":focus .diff-code")
    .nth(40)
    .evaluate((it) => getSelection().selectAllChildren(it));
  const reloaded = page.waitForResponse(/api\/entry/);
  await shop.propose("news", "Some news");
  await reloaded;
  await shows(page, "Some news");
  assert.equal(await page.evaluate(() => getSelection().toString()), "line 41");
  assert.equal(await page.locator(":focus").getAttribute("aria-label"), "parts/11.txt");

  await page.keyboard.press("?");
  await shows(page.getByRole("dialog"), "Request changes");
  await photograph(page, "keys");
  await page.keyboard.press("Escape");
  await page.keyboard.press("t");
  await page.getByLabel("Path").focus();
  await page.keyboard.press("Escape");
  await page.keyboard.press("t");
  await shows(page, "to review");
});

test("in a narrow window the change opens in view, and nothing is off the edge", async () => {
  for (const width of [1050, 700, 390]) {
    const page = await open(shop.link, "", width);
    const fits = async () => assert.equal(await page.evaluate(() => document.body.scrollWidth), width);
    await fits();
    await page.keyboard.press("j");
    await page.locator(".file").first().waitFor();
    assert.ok((await isInView(page.locator("h1"))) && (await isInView(button(page, "Approve"))));
    await fits();
    await page.keyboard.press("t");
    await page.locator(".log").waitFor();
    await page.keyboard.press("a");
    assert.equal(await page.locator("dialog").count(), 0);
    assert.ok(await isInView(page.locator(".log .what").first()));
    await fits();
    for (const word of await page.locator(".top :is(a, b)").all()) assert.ok(await isInView(word));
    assert.ok((await page.locator(".top").boundingBox()).height < 90);
  }
});
