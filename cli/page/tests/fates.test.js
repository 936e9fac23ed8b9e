// Why a change waits, what its checks showed, and what became of it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, beforeEach, test } from "node:test";
import { approve, button, isInView, open, photograph, read, region, shows, stands } from "./browser.js";
import { numbered, Shop } from "./shop.js";

const CART = "def total(prices):\n    return sum(prices)\n";
const TESTS = `import unittest
from cart import total


class CartTest(unittest.TestCase):
    def test_empty(self):
        self.assertEqual(total([]), 0)

    def test_sum(self):
        self.assertEqual(total([1, 2]), 3)
`;

// Each check asks this server first, so a test says when a check ends, and can make trunk fail.
let status = Promise.resolve(200);
const gate = createServer(async (_, response) => response.writeHead(await status).end());
function holdChecks() {
  let release;
  status = new Promise((resolve) => {
    release = () => resolve(200);
  });
  return release;
}

const shop = new Shop();
before(async () => {
  await once(gate.listen(0, "127.0.0.1"), "listening");
  const { port } = gate.address();
  await shop.init({ "cart.py": CART, "test_cart.py": TESTS, "motto.txt": "Buy\n", ".gitignore": "*.pyc\n" });
  const check = `echo Asking the gate; curl -fsS --noproxy '*' 127.0.0.1:${port} && python3 -m unittest`;
  await shop.configure(/test = "true"(.*)services = {}/s, `test = "${check}"$1services = { gate = ${port} }`);
  await shop.sh("lonca check");
  await shop.serve();
});
beforeEach(() => shop.clear());
after(async () => {
  gate.closeAllConnections();
  gate.close();
  await shop.close();
});

test("an approved change shows its check's output live, and then says that it landed", async (t) => {
  const release = holdChecks();
  t.after(release);
  const page = await read(shop.link, await shop.propose("lander", "Add a note"));
  await shows(page.locator(".live"), "Asking the gate");
  await photograph(page, "checking");
  await approve(page);
  await stands(page, "queued");
  await shows(region(page, "Queue"), "Add a note");
  release();
  await stands(page, "landed");
  await shows(region(page, "Outcome"), /landed/i);
  await shows(region(page, "Finished").getByRole("link", { name: /Add a note/ }), "landed");
  await photograph(page, "landed");
});

test("a failed change opens with its output, and stays failed when its agent moves on", async (t) => {
  const change = await shop.propose("breaker", "Add a fee", { "cart.py": CART.replace("sum(", "1 + sum(") });
  // Each part starts by rejecting whatever still waits, so the check must have ended before.
  assert.equal((await shop.fate(change, "--wait")).state, "denied");
  const page = await open(shop.link);

  await t.test("its row opens", async () => {
    await region(page, "Did not land")
      .getByRole("link", { name: /Add a fee/ })
      .click();
    await stands(page, "denied");
    await shows(page.locator("details .text"), "AssertionError: 4 != 3");
    await shows(page.locator(".tests li", { hasText: "test_sum" }), "failed");
    await photograph(page, "failed");
  });
  await t.test("it is listed as failed after another proposal, and without its workspace", async () => {
    await shop.propose("breaker", "Add a comment", { "cart.py": `# Totals.\n${CART}` });
    await shop.sh("lonca -C ~/breaker withdraw; lonca -C ~/breaker session end || true; rm -rf ~/breaker");
    const later = await open(shop.link);
    const row = region(later, "Finished").getByRole("link", { name: `#${change} Add a fee` });
    await shows(row, "denied");
    await row.click();
    await stands(later, "denied");
  });
});

test("the timeline tells a landed change from a failed one, and each row opens", async () => {
  const landed = await shop.propose("mixed", "This one lands");
  await shop.sh(`lonca approve ${landed}; lonca change ${landed} --wait; lonca -C ~/mixed sync`);
  await shop.propose("mixed", "This one fails", { "test_more.py": "raise SystemError\n" });
  const page = await open(shop.link, "#/timeline");
  await shows(page.locator(".log li", { hasText: "This one fails" }), "denied");
  await photograph(page, "timeline");
  await page.getByLabel("Actor").selectOption("mixed");
  await shows(page.locator(".log li", { hasText: "This one lands" }), "landed");
  await page.getByRole("link", { name: "This one fails" }).click();
  await stands(page, "denied");
  await page.goto(`${shop.link}#/entry/0`);
  await shows(region(page, "Details"), "repo.init");
  await photograph(page, "entry");
  await page.goto(`${shop.link}#/entry/99999`);
  await shows(page, "This could not be loaded");
});

test("the reasons come first, and lead to their file and line", async () => {
  await shop.hire("reasons", "--task", "Loosen the test of sums");
  const change = await shop.propose("reasons", "Loosen a test", {
    "a.txt": numbered(100),
    "pyproject.toml": "[project]\n",
    "test_cart.py": TESTS.replace("assertEqual(total([1, 2]), 3)", "assertTrue(total([1, 2]))"),
  });
  const page = await read(shop.link, change);
  await shows(region(page, "Evidence"), "passed");
  assert.deepEqual(await page.locator(".panel h2").allInnerTexts(), ["Why it waits", "Task", "Evidence"]);
  await photograph(page, "reasons");
  const reasons = region(page, "Why it waits");
  await reasons
    .getByRole("link", { name: /test_sum/ })
    .first()
    .click();
  const line = page.locator(".diff-code-selected");
  assert.match(await line.textContent(), /total\(\[1, 2\]\)/);
  assert.ok(await isInView(line));
  await reasons.getByRole("link", { name: "pyproject.toml" }).click();
  await page.locator("[aria-label='pyproject.toml']:focus").waitFor();
});

test("new reasons must be read before a change is answered", async (t) => {
  const release = holdChecks();
  t.after(release);
  const hidden = `import os\nif os.path.exists("test_cart.py"):\n    import test_cart\n    del test_cart.CartTest.test_sum\n`;
  const page = await read(shop.link, await shop.propose("hider", "Tidy up", { "test_a.py": hidden }));
  release();
  await shows(page, "has got new reasons");
  await shows(region(page, "Why it waits"), "test lost");
  assert.ok(await button(page, "Approve").isDisabled());
  await photograph(page, "new-reasons");
  await button(page, "I have read the new reasons").click();
  await page.locator(".bar .approve:enabled").waitFor();
});

test("a tainted change names its source, and links to the entry that tainted it", async () => {
  await shop.hire("surfer", "--harness", "claude");
  const fetch = {
    hook_event_name: "PreToolUse",
    tool_name: "WebFetch",
    tool_input: { url: "https://docs.example/x" },
  };
  await shop.sh(`echo "$1" | lonca -C ~/surfer hook claude`, JSON.stringify(fetch));
  const page = await read(shop.link, await shop.propose("surfer", "Follow the docs"));
  // Its check may not reach the gate, and a failure for that reason decides nothing.
  await region(page, "Evidence").locator(".notice").waitFor();
  await stands(page, "pending");
  await photograph(page, "tainted");
  await region(page, "Why it waits").getByRole("link", { name: "web:docs.example" }).click();
  await shows(page.locator("h1"), "web:docs.example entered");
  await page.getByRole("link", { name: "Sessions" }).click();
  await shows(page, "tainted by web:docs.example");
});

test("a change that conflicts with trunk says so", async () => {
  const change = await shop.propose("late", "Sell", { "motto.txt": "Sell\n" });
  const page = await read(shop.link, change);
  await shows(region(page, "Evidence"), "passed");
  await shop.sh(`lonca pull; echo Rent >motto.txt
    git -c user.name=a -c user.email=a@example.com commit -qam Rent; git push -q lonca`);
  await shop.sh(`lonca approve ${change} || true`);
  await stands(page, "denied");
  await shows(region(page, "Outcome"), /motto\.txt/);
  await shows(region(page, "Did not land"), /conflict/);
  await photograph(page, "conflict");
});

test("a red trunk is announced, and an approved change is held until it is green", async () => {
  status = Promise.resolve(500);
  await shop.sh("lonca check || true");
  const page = await read(shop.link, await shop.propose("patient", "Wait for green"));
  await shows(page, "Trunk is red");
  await approve(page);
  await stands(page, "held");
  await photograph(page, "red");
  status = Promise.resolve(200);
  await shop.sh("lonca check");
  await stands(page, "landed");
  await page.getByText("Trunk is red").waitFor({ state: "detached" });
});
