// Sessions, tasks and the timeline.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { approve, isInView, open, photograph, region, shows } from "./browser.js";
import { numbered, Shop } from "./shop.js";

const shop = new Shop();
before(async () => {
  await shop.init({ "many.py": numbered(60, (number) => `def f${number}(): pass`) });
  await shop.serve();
});
after(() => shop.close());

test("sixty leases and a long name leave the other sessions in view", async () => {
  const long = "an-agent-with-a-very-long-name-that-goes-on-and-on-and-on";
  await shop.hire(long, "--task", "Rename everything");
  await shop.hire("zeynep");
  await shop.sh(`lonca -C ~/${long} lease acquire $(seq -f many.py#f%g 60) -i Rename
    lonca -C ~/zeynep negotiate ask many.py#f59 -m 'I need it next'`);
  const page = await open(shop.link, "#/sessions", 390);
  await shows(page, "1 in line");
  assert.ok(await isInView(page.getByRole("link", { name: "zeynep" })));
  assert.ok((await page.getByRole("link", { name: long }).boundingBox()).height < 30);
  assert.ok(await isInView(page.getByText("unobserved").first()));
  await page.getByText("57 more leases").click();
  await shows(page, "many.py#f60");
  await photograph(page, "sessions");
});

test("the timeline reaches the first entry, offers its choices, and keeps them over a reload", async () => {
  await shop.hire("busy");
  await shop.sh("cd ~/busy; seq 200 | xargs -P 2 -I N lonca lease acquire N.txt -i Count");
  const page = await open(shop.link, "#/timeline");
  await page.getByRole("link", { name: "Older entries" }).click();
  await shows(page, "create shop");
  await page.reload();
  await shows(page, "create shop");

  await page.getByLabel("Operation").selectOption("session.start");
  await page.getByLabel("Outcome").selectOption("allow");
  await page.reload();
  await shows(page.locator(".log"), "for busy");
  assert.equal(await page.getByLabel("Operation").inputValue(), "session.start");
  assert.equal(await page.locator(".log li", { hasNotText: "session.start" }).count(), 0);

  await page.getByLabel("Path").fill("[");
  await shows(page, "This could not be loaded");
  assert.equal(await page.locator(".log li").count(), 0);
});

test("tasks are shown by state, with why one has failed", async () => {
  const failing = JSON.parse(await shop.sh("lonca task add 'echo no such module; exit 3' --json")).seq;
  await shop.sh(`lonca task add '<img src=x>' --after ${failing}; lonca task add 'echo Notes >NOTES'
    lonca work --attempts 1 --wait -- sh -c 'eval "$LONCA_TASK"' || true`);
  const page = await open(shop.link, "#/tasks");
  await shows(page, "Landed (1)");
  await shows(region(page, "Stuck"), "exited with 3: no such module");
  await shows(region(page, "Stuck"), "<img src=x>");
  await photograph(page, "tasks");
  await region(page, "Landed").getByRole("link").click();
  await shows(region(page, "Task"), "echo Notes");
});

test("a task that an agent suggests is read and approved like a change", async () => {
  await shop.hire("keen");
  await shop.sh(`lonca -C ~/keen task add "$1" || true`, "Write a guide\n\nIt should cover refunds.");
  const page = await open(shop.link);
  await page.keyboard.press("j");
  await shows(region(page, "Details"), "It should cover refunds.");
  await photograph(page, "suggestion");
  await approve(page);
  await page.locator("dialog").waitFor({ state: "detached" });
  await page.getByRole("link", { name: "Tasks" }).click();
  await shows(region(page, "To do"), "Write a guide");
});

test("a freeze is announced", async () => {
  const page = await open(shop.link);
  await shop.sh("lonca freeze -m 'A key has leaked'");
  await shows(page.getByRole("alert"), "Frozen: A key has leaked");
  await photograph(page, "frozen");
});
