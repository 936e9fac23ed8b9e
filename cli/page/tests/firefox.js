// Drives a stock Firefox through Marionette, its own protocol. Playwright needs a patched build.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { end } from "./shop.js";

export const KEYS = { enter: "\uE007", control: "\uE009", escape: "\uE00C" };

export async function startFirefox(t, program) {
  const profile = mkdtempSync(`${tmpdir()}/lonca-firefox-`);
  writeFileSync(`${profile}/user.js`, 'user_pref("marionette.port", 0);\n');
  const flags = ["--headless", "--marionette", "--no-remote", "--profile", profile];
  const child = spawn(program, flags, { env: { HOME: profile, PATH: process.env.PATH }, stdio: "ignore" });
  let socket;
  t.after(async () => {
    socket?.destroy();
    await end(child);
    rmSync(profile, { recursive: true, maxRetries: 10 });
  });

  const portFile = `${profile}/MarionetteActivePort`;
  const port = () => existsSync(portFile) && Number(readFileSync(portFile, "utf8"));
  while (!port() && child.exitCode === null) await sleep(100);
  socket = connect(port(), "127.0.0.1");

  // A message is its length in bytes, a colon, and JSON.
  let received = Buffer.alloc(0);
  socket.on("data", (bytes) => {
    received = Buffer.concat([received, bytes]);
    const start = received.indexOf(":") + 1;
    if (!start || received.length < start + Number.parseInt(received.toString(), 10)) return;
    socket.emit("message", JSON.parse(received.subarray(start)));
    received = Buffer.alloc(0);
  });
  const ask = async (command, values) => {
    const text = JSON.stringify([0, 1, `WebDriver:${command}`, values]);
    socket.write(`${Buffer.byteLength(text)}:${text}`);
    const [[, , error, result]] = await once(socket, "message");
    if (error) throw new Error(error.message);
    return result?.value;
  };
  await once(socket, "message");
  await ask("NewSession", { timeouts: { implicit: 30_000 } });

  const find = (value) => ask("FindElement", { using: "css selector", value });
  const idOf = async (selector) => Object.values(await find(selector))[0];
  const act = (actions) => ask("PerformActions", { actions: [{ type: "key", id: "keys", actions }] });
  const down = (value) => ({ type: "keyDown", value });
  const up = (value) => ({ type: "keyUp", value });
  return {
    find,
    goto: (url) => ask("Navigate", { url }),
    click: async (selector) => ask("ElementClick", { id: await idOf(selector) }),
    text: async (selector) => ask("GetElementText", { id: await idOf(selector) }),
    type: (text) => act([...text].flatMap((key) => [down(key), up(key)])),
    submit: () => act([down(KEYS.control), down(KEYS.enter), up(KEYS.enter), up(KEYS.control)]),
  };
}
