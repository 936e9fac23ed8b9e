// Nothing is signed unread, and nothing that was typed is lost.

import assert from "node:assert/strict";
import { after, before, beforeEach, test } from "node:test";
import {
  approve,
  armed,
  button,
  hold,
  open,
  photograph,
  read,
  region,
  shows,
  stands,
  verdicts,
} from "./browser.js";
import { Shop } from "./shop.js";

const MARKUP = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>`;

const shop = new Shop();
before(async () => {
  await shop.init();
  await shop.serve();
});
beforeEach(() => shop.clear());
after(() => shop.close());

const message = (page) => page.getByRole("textbox", { name: "Message" });

test("a change appears without opening by itself, and its markup stays text", async () => {
  const page = await open(shop.link);
  await shows(page, "Nothing waits for you.");
  await photograph(page, "empty");
  const change = await shop.propose("markup", MARKUP, { "a.html": `${MARKUP}\n` });
  await shows(page, "1 request to review");
  assert.equal(await page.locator(".entry").count(), 0);
  await page.keyboard.press("j");
  assert.equal(await page.locator(".diff-code-insert").textContent(), MARKUP);
  assert.equal(await page.locator("h1").textContent(), `${MARKUP} #${change}`);
  assert.equal(await page.locator("body img, body script").count(), 0);
  assert.equal(await page.title(), "(1) shop · Lonca");
});

test("a message that is typed while the change loads goes into its box, and approves nothing", async () => {
  const change = await shop.propose("loading", "A large change");
  const page = await open(shop.link);
  const sent = verdicts(page);
  const release = await hold(page, /api\/(entry|files)/);
  await page.keyboard.type("ja");
  assert.equal(await page.locator("dialog").count(), 0);
  await page.keyboard.type("rplease");
  await photograph(page, "loading");
  release();
  await page.locator(".file").waitFor();
  await page.keyboard.type(" split");
  assert.equal(await message(page).inputValue(), "please split");
  assert.deepEqual(sent, []);
  await page.keyboard.press("Control+Enter");
  await stands(page, "rejected");
  assert.equal((await shop.fate(change)).message, "please split");
});

test("no text that is typed blindly approves, quickly or slowly", async () => {
  const change = await shop.propose("blind", "Read me first");
  const page = await read(shop.link, change);
  const sent = verdicts(page);
  await page.keyboard.type("a\n".repeat(5));
  await page.keyboard.type("a \n", { delay: 600 });
  for (const text of ["add a guide", "please split", "needs a"]) {
    await page.keyboard.type(text);
    await page.waitForTimeout(600);
    await page.keyboard.press("Control+Enter");
  }
  assert.deepEqual(sent, []);
  assert.deepEqual(await shop.pending(), [change]);
});

test("a key that is held does not approve, nor does one before the button is armed", async () => {
  const page = await read(shop.link, await shop.propose("held", "Held keys"));
  const sent = verdicts(page);
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.keyboard.press("a");
  await page.keyboard.press("Control+Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.down("Enter");
  await page.clock.resume();
  await armed(page);
  await page.keyboard.down("Enter");
  await page.keyboard.down("Control");
  await page.keyboard.down("Enter");
  await page.keyboard.up("Control");
  await page.keyboard.up("Enter");
  assert.deepEqual(sent, []);
  await page.keyboard.press("Enter");
  await stands(page, "landed");
});

test("approving five times signs once, and leaves the next change alone", async () => {
  const first = await shop.propose("first", "The first");
  const second = await shop.propose("second", "The second");
  const page = await read(shop.link, first);
  const sent = verdicts(page);
  await approve(page);
  for (let time = 0; time < 4; time++) {
    await page.keyboard.press("Control+Enter");
    await page.keyboard.type("a\n");
  }
  await stands(page, "landed");
  assert.deepEqual(
    sent.map(({ seq }) => seq),
    [first],
  );
  assert.deepEqual(await shop.pending(), [second]);
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("a replaced change cannot be signed, and the page offers what differs", async () => {
  const old = await shop.propose("swap", "Same title", { "kept.txt": "kept\n", "swap.txt": "harmless\n" });
  const page = await read(shop.link, old);
  const sent = verdicts(page);
  await page.keyboard.press("a");
  await armed(page);
  const newer = await shop.propose("swap", "Same title", { "swap.txt": "harmful\n" });
  await shows(page.getByRole("dialog"), `was replaced by #${newer}`);
  await page.keyboard.press("Control+Enter");
  await page.keyboard.press("Escape");
  await page.keyboard.press("a");
  assert.equal(await page.locator("dialog").count(), 0);
  assert.ok(page.url().endsWith(`#/entry/${old}`));
  await photograph(page, "replaced");

  await page.getByRole("link", { name: `Show what differs from #${old}` }).click();
  await shows(page, "This is only what differs");
  await page.locator(".diff-code-delete").waitFor();
  assert.deepEqual(await page.locator(".diff-code").allTextContents(), ["harmless", "harmful"]);
  await photograph(page, "since");
  assert.deepEqual(sent, []);
});

test("a replacement that the page has not heard of is not signed either", async () => {
  const old = await shop.propose("race", "Same title");
  const page = await read(shop.link, old);
  await hold(page, /api\/entry/);
  const newer = await shop.propose("race", "Same title", { "race.txt": "other\n" });
  await approve(page);
  await shows(page, "Your answer was denied: it does not wait any more");
  assert.deepEqual(await shop.pending(), [newer]);
});

test("a withdrawal does not move the page to another change", async () => {
  const change = await shop.propose("leaver", "Withdrawn soon");
  const other = await shop.propose("stayer", "Somebody else's");
  const page = await read(shop.link, change);
  await shop.sh("lonca -C ~/leaver withdraw");
  await shows(page, `#${change} was withdrawn, and cannot be answered.`);
  await page.keyboard.type("a\n");
  assert.ok(await button(page, "Approve").isDisabled());
  assert.match(await page.locator("h1").textContent(), /Withdrawn soon/);
  assert.deepEqual(await shop.pending(), [other]);
});

test("a message outlasts Escape, a reload and a replacement, and is neither blank nor cut", async () => {
  const page = await read(shop.link, await shop.propose("draft", "First try"));
  const sent = verdicts(page);
  await page.keyboard.type("r ");
  await page.keyboard.press("Control+Enter");
  await shows(page, "Write a message");
  assert.deepEqual(sent, []);

  const text = `${"A long thought. ".repeat(50)}\nThe end.`;
  await message(page).fill(text);
  await page.keyboard.press("Escape");
  await page.reload();
  await button(page, "Request changes").click();
  assert.equal(await message(page).inputValue(), text);
  const newer = await shop.propose("draft", "Second try");
  await page.getByRole("link", { name: /Show what differs/ }).click();
  await shows(page.locator("h1"), "Second try");
  await page.keyboard.press("r");
  assert.equal(await message(page).inputValue(), text);

  await message(page).fill("x".repeat(110_000));
  await page.keyboard.press("Control+Enter");
  await shows(page, "Your answer was not confirmed");
  assert.equal((await message(page).inputValue()).length, 110_000);
  await message(page).fill(text);
  await page.keyboard.press("Control+Enter");
  await shows(region(page, "Outcome"), "The end.");
  assert.match(await shop.sh(`lonca change ${newer} || true`), /The end\./);
});

test("a comment on a line is made by keyboard, outlasts a reload, and reaches the agent", async () => {
  const change = await shop.propose("lines", "Add a timer", {
    "timer.py": "import time\nstarted = time.time()\n",
  });
  const page = await read(shop.link, change);
  await page.keyboard.press("c");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.type("\nthe timer is never read");
  await photograph(page, "comment");
  await page.reload();
  await shows(page.locator(".comment"), "the timer is never read");
  await page.keyboard.press("r");
  await photograph(page, "refuse");
  await page.keyboard.press("Control+Enter");
  await stands(page, "rejected");
  await photograph(page, "rejected");
  assert.match(
    await shop.sh(`lonca -C ~/lines change ${change} || true`),
    /timer\.py:2.*the timer is never read/s,
  );
  assert.deepEqual(await page.evaluate(() => Object.keys(localStorage)), []);
});

test("both dialogs have Cancel, and their buttons differ in words and colour", async () => {
  const page = await read(shop.link, await shop.propose("looks", "Two answers"));
  const colours = new Set();
  for (const [key, name] of Object.entries({ r: "Request changes", a: "Approve" })) {
    await page.keyboard.press(key);
    const dialog = page.getByRole("dialog");
    colours.add(await button(dialog, name).evaluate((it) => getComputedStyle(it).backgroundColor));
    if (key === "a") {
      assert.equal(await page.locator(":focus").textContent(), "Cancel");
      await photograph(page, "approve");
    }
    await button(dialog, "Cancel").click();
    await dialog.waitFor({ state: "detached" });
  }
  assert.equal(colours.size, 2);
});

test("two tabs share drafts and marks, and one learns of the other's answer", async () => {
  const one = await read(shop.link, await shop.propose("tabs", "Seen twice"));
  const two = await one.context().newPage();
  await two.goto(one.url());
  await one.getByLabel("Seen", { exact: true }).check();
  await shows(two, "1 seen");
  await one.getByRole("button", { name: "Request changes" }).click();
  await one.keyboard.type("from the first tab");
  await two.keyboard.press("r");
  await two.waitForFunction(() => document.querySelector("textarea").value === "from the first tab");
  await two.keyboard.press("Escape");
  await approve(two);
  await shows(one.getByRole("dialog"), "it is landed");
  assert.ok(await button(one.getByRole("dialog"), "Request changes").isDisabled());
  assert.equal(await message(one).inputValue(), "from the first tab");
});
