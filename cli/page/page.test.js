// The page in a real browser, over a real daemon. With SCREENSHOTS=DIR it also takes pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>`;
const MODULES = ["billing", "cart", "catalog", "search"];
const VERBS = ["create", "update", "cancel", "export", "validate"];
const TASKS = ["Reject empty ids in", "Log failures in", "Time", "Retry on a busy store in"];

const home = mkdtempSync("/tmp/lonca-page-");
const programs = resolve(import.meta.dirname, "../..", process.env.CARGO_TARGET_DIR ?? "target", "debug");
const env = { HOME: home, PATH: `${programs}:${process.env.PATH}`, MARKUP };
const sh = (script) =>
  execFileSync("sh", ["-ec", script], { cwd: `${home}/shop`, env, encoding: "utf8", stdio: "pipe" });
const fate = (change) => JSON.parse(sh(`lonca change ${change} --wait --json || true`)).fate;

let server, browser, page;
const requested = [];

/** Puts a line at the top of one function in an agent's workspace, and proposes that. */
function propose(agent, line, intent) {
  const [module, verb] = [MODULES[agent % 4], VERBS[agent % 5]];
  const edit = `sed -i "/fn ${verb}(/a \\\\    ${line}" src/${module}.rs`;
  return JSON.parse(sh(`cd ~/${agent}; ${edit}; lonca propose -i "${intent}" --auto --json`)).seq;
}

before(async () => {
  mkdirSync(`${home}/shop/src`, { recursive: true });
  for (const module of MODULES) {
    const body = (verb) =>
      `pub fn ${verb}(store: &mut Store, id: &str) -> Result<Receipt> {\n    let item = store.${module}.find(id)?;\n    item.${verb}()?;\n    Ok(Receipt::of(&item))\n}\n`;
    writeFileSync(`${home}/shop/src/${module}.rs`, VERBS.map(body).join("\n"));
  }
  sh(`git init -qb main; git add .; git -c user.name=a -c user.email=a@example.com commit -qm Start
      lonca init --as ayse --test 'test -s src/cart.rs'`);
  for (let agent = 0; agent < 20; agent++) {
    const [module, verb] = [MODULES[agent % 4], VERBS[agent % 5]];
    const name = `${["claude", "codex", "gemini"][agent % 3]}-${Math.floor(agent / 3) + 1}`;
    const task = `${TASKS[Math.floor(agent / 5)]} ${module}::${verb}`;
    sh(`lonca session start --agent ${name} --task '${task}' --workspace ~/${agent}
        lonca -C ~/${agent} lease acquire src/${module}.rs#${verb} -i '${task}'`);
  }
  server = spawn("lonca", ["ui"], { cwd: `${home}/shop`, env, stdio: ["ignore", "pipe", "inherit"] });
  const [link] = await once(createInterface(server.stdout), "line");
  browser = await chromium.launch({
    executablePath: sh(
      "command -v chromium || command -v chromium-browser || command -v google-chrome",
    ).trim(),
    args: [
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
    ],
  });
  page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.on("request", (request) => requested.push(request.url().replace(link, "./")));
  await page.goto(link);
});

after(async () => {
  await browser?.close();
  server?.kill();
  sh("lonca daemon stop");
  rmSync(home, { recursive: true });
});

test("a change appears by itself, its markup stays text, and a key approves it", async () => {
  await page.getByText("Nothing waits for you.").waitFor();
  const change = propose(19, "// $MARKUP", "$MARKUP");
  await page.locator("#request .added").waitFor();
  assert.equal(await page.locator("#request h3").textContent(), `#${change} ${MARKUP}`);
  assert.equal(await page.locator("#request .added").textContent(), `+    // ${MARKUP}`);
  assert.equal(await page.locator("#request .symbol b").textContent(), "validate");
  assert.equal(await page.locator("body img, body script").count(), 0);
  assert.equal(await page.title(), "(1) shop · Lonca");

  await page.keyboard.press("a");
  await page.keyboard.press("Enter");
  await page.getByText("Nothing waits for you.").waitFor();
  assert.equal(fate(change).state, "landed");
});

test("a rejection reaches the agent with its message", async () => {
  const change = propose(12, "let started = Instant::now();", "Time billing::cancel");
  await page.locator("#request .added").waitFor();
  await page.keyboard.press("r");
  await page.keyboard.type("the timer is never read");
  await page.keyboard.press("Enter");
  await page.locator("#setbacks .deny").waitFor();
  assert.deepEqual(fate(change), { state: "rejected", message: "the timer is never read" });
});

test("twenty sessions are on the board, and the timeline filters", async () => {
  for (const agent of [0, 1, 2, 3]) {
    const guard = "ensure!(!id.is_empty(), Error::EmptyId);";
    propose(agent, guard, `${TASKS[0]} ${MODULES[agent]}::${VERBS[agent]}`);
  }
  sh("lonca -C ~/7 negotiate ask src/catalog.rs#update -m 'I need it next'");
  await page.getByText("1 in line").waitFor();
  await page.locator("#request .added").waitFor();
  assert.equal(await page.locator("#board li").count(), 20);
  assert.equal(await page.locator("#pending button").count(), 4);
  await photograph("review");

  await page.keyboard.press("t");
  await page.getByText("that match.").waitFor();
  await photograph("timeline");
  await page.getByLabel("Operation").fill("reject");
  await page.getByText("The last 1 that match.").waitFor();
  assert.match(await page.locator("#entries").textContent(), /the timer is never read/);
  assert.deepEqual(
    requested.filter((url) => !url.startsWith("./")),
    [],
  );
});

async function photograph(name) {
  for (const colorScheme of process.env.SCREENSHOTS ? ["dark", "light"] : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png` });
  }
}
