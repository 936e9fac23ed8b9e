// Other keys, a daemon that comes and goes, hardened mode, and another browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { approve, button, open, photograph, program, read, region, shows, stands } from "./browser.js";
import { KEYS, startFirefox } from "./firefox.js";
import { end, firstLine, LONCA, Shop } from "./shop.js";

async function newShop(t) {
  const shop = new Shop();
  t.after(() => shop.close());
  await shop.init();
  return shop;
}

test("a page outlasts its daemon, and says what is wrong meanwhile", async (t) => {
  const shop = await newShop(t);
  const change = await shop.propose("steady", "Outlast a restart");
  await shop.sh("lonca daemon stop");
  const daemon = shop.spawn("lonca", "daemon");
  await shop.sh("until [ -S ~/.lonca/lonca.sock ]; do sleep 0.1; done");
  await shop.serve();

  await t.test("signing shows that it waits for a daemon that is paused", async (t) => {
    const page = await read(shop.link, await shop.propose("paused", "Outlast a pause"));
    t.after(() => daemon.kill("SIGCONT"));
    daemon.kill("SIGSTOP");
    await approve(page);
    await shows(page, "Signing as ayse…");
    await shows(page, "There is no answer yet.");
    await photograph(page, "signing");
    daemon.kill("SIGCONT");
    await stands(page, "landed");
  });

  await t.test("a load that fails during a restart is tried again", async () => {
    const page = await open(shop.link);
    // While its repositories are away, a daemon that is started again cannot answer.
    await shop.sh("mv ~/.lonca/repos ~/.lonca/away; lonca daemon stop");
    await shows(page, "The daemon does not answer");
    await page.keyboard.press("j");
    await shows(page, "This could not be loaded");
    await photograph(page, "restarting");
    await shop.sh("mkdir -p ~/.lonca/repos; mv ~/.lonca/away/* ~/.lonca/repos; lonca daemon stop || true");
    await region(page, "steady.txt").waitFor();
    await page.getByText("Not up to date").waitFor({ state: "detached" });
  });

  await t.test("the page says when lonca ui has stopped, and when its link has expired", async () => {
    const page = await read(shop.link, change);
    await end(shop.server);
    await shows(page, "lonca ui has stopped");
    await photograph(page, "stopped");
    await shop.serve("--port", new URL(shop.link).port);
    await shows(page, "this link has expired");
  });
});

test("with a second human", async (t) => {
  const shop = await newShop(t);
  await shop.serve();
  await shop.sh("lonca human keygen mehmet");

  await t.test("a key that was made meanwhile does not stop the page from signing", async () => {
    const page = await read(shop.link, await shop.propose("one", "Signed by the first key"));
    await approve(page);
    await stands(page, "landed");
  });

  await t.test("the first of two approvals is counted", async () => {
    await shop.sh("lonca --as ayse human enroll mehmet --key ~/.config/lonca/humans/mehmet.pub");
    await shop.configure(/changes = 1(.*)policy_updates = 1/s, "changes = 2$1policy_updates = 2");
    const change = await shop.propose("two", "Signed by both");
    const page = await read(shop.link, change);
    await shows(page.locator(".bar"), "0 of 2 approvals");
    await approve(page);
    await shows(page.locator(".bar"), "1 of 2 approvals (ayse)");
    assert.ok(await button(page, "You approved").isDisabled());
    await photograph(page, "one-of-two");
    await shop.sh(`lonca --as mehmet approve ${change}`);
    await stands(page, "landed");
  });

  await t.test("a policy update is shown as a diff", async () => {
    await shop.configure("retries = 0", "retries = 3");
    await shop.serve("--as", "mehmet");
    const page = await read(shop.link, (await shop.pending())[0]);
    assert.equal(await page.locator(".diff-code-insert").first().textContent(), "retries = 3");
    await photograph(page, "policy");
    await approve(page);
    await page.locator("dialog").waitFor({ state: "detached" });
    assert.match(await shop.sh("lonca policy show"), /retries = 3/);
  });
});

test("a key in ssh-agent signs, and its absence is explained", async (t) => {
  const shop = await newShop(t);
  shop.env.SSH_AUTH_SOCK = `${shop.home}/agent.sock`;
  const agent = shop.spawn("ssh-agent", "-D", "-a", shop.env.SSH_AUTH_SOCK);
  t.after(() => end(agent));
  await firstLine(agent);
  await shop.sh(`ssh-keygen -q -t ed25519 -N '' -f ~/id; mv ~/id ~/away
    lonca human enroll deniz --key ~/id.pub; lonca human link deniz --key ~/id.pub`);
  await shop.serve("--as", "deniz");
  const change = await shop.propose("agent", "Signed through ssh-agent");
  const page = await read(shop.link, change);
  await approve(page);
  await shows(page, "Your answer was not confirmed");
  await photograph(page, "no-key");
  await shop.sh("ssh-add -q ~/away");
  await page.keyboard.press("Control+Enter");
  await stands(page, "landed");
});

test("in hardened mode a change is read and approved", {
  skip: process.getuid() !== 0 && "needs root",
}, async (t) => {
  const system = spawn(`${import.meta.dirname}/hardened`, [LONCA], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(system, "exit");
  t.after(() => system.stdin.end() && ended);
  const page = await open(await firstLine(system));
  await shows(page, "hardened mode");
  await page.keyboard.press("j");
  await shows(page.locator(".diff-code-insert"), "take");
  await approve(page);
  await stands(page, "landed");
});

const firefox = program("firefox-esr", "firefox");
test("in Firefox a change is commented on and approved", { skip: !firefox && "needs Firefox" }, async (t) => {
  const page = await startFirefox(t, firefox);
  const shop = await newShop(t);
  await shop.serve();
  const first = await shop.propose("fox", "First try", { "fox.py": "print(1)\n" });
  await page.goto(`${shop.link}#/entry/${first}`);
  await page.find(".syntax-number");
  await page.click(".number");
  await page.type(`print two${KEYS.escape}rplease split`);
  await page.submit();
  assert.match(await page.text(".panel.bad"), /please split.*print two/s);

  const second = await shop.propose("fox", "Second try", { "fox.py": "print(2)\n" });
  await page.find(`.requests [href$="/${second}"]`);
  await page.type("j");
  await page.find(".bar .approve:enabled");
  await page.type(`a${KEYS.enter}a${KEYS.enter}a`);
  await page.find("dialog .approve[aria-disabled=false]");
  assert.deepEqual(await shop.pending(), [second]);
  await page.submit();
  assert.equal(await page.text(".standing .good"), "landed");
});
