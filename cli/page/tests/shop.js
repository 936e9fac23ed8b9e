// A repository with its own home, daemon and `lonca ui`, for tests to share.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const root = resolve(import.meta.dirname, "../../..");
export const LONCA = resolve(
  root,
  process.env.LONCA ?? `${process.env.CARGO_TARGET_DIR ?? "target"}/debug/lonca`,
);

export function numbered(count, line = (number) => `line ${number}`) {
  return Array.from({ length: count }, (_, place) => `${line(place + 1)}\n`).join("");
}

export async function firstLine(child) {
  for await (const line of createInterface(child.stdout)) return line;
  throw new Error(`${child.spawnfile} printed nothing`);
}

export async function end(child) {
  if (!child || child.exitCode !== null || child.signalCode !== null) return;
  child.kill();
  await once(child, "exit");
}

export class Shop {
  home = mkdtempSync(`${tmpdir()}/lonca-page-`);
  // The system's own tools come first, since a version manager's need the real home.
  env = { HOME: this.home, PATH: `${dirname(LONCA)}:/usr/bin:${process.env.PATH}` };
  agents = new Set();

  async init(files = { "README.md": "A shop.\n" }, check = "true") {
    this.write("shop", files);
    await this.sh(
      `git init -qb main; git add .; git -c user.name=a -c user.email=a@example.com commit -qm Start
       lonca init --as ayse --without-sandbox --test "$1"`,
      check,
    );
  }

  async sh(script, ...values) {
    const options = { cwd: `${this.home}/shop`, env: this.env, maxBuffer: 2 ** 26 };
    return (await promisify(execFile)("sh", ["-ec", script, "sh", ...values], options)).stdout;
  }

  spawn(program, ...values) {
    const stdio = ["ignore", "pipe", "inherit"];
    return spawn(program, values, { cwd: `${this.home}/shop`, env: this.env, stdio });
  }

  /** Null deletes a file. */
  write(folder, files) {
    for (const [name, content] of Object.entries(files)) {
      const path = `${this.home}/${folder}/${name}`;
      mkdirSync(dirname(path), { recursive: true });
      if (content === null) rmSync(path);
      else writeFileSync(path, content);
    }
  }

  async hire(agent, ...flags) {
    if (this.agents.has(agent)) return;
    this.agents.add(agent);
    await this.sh(`lonca --as ayse session start --agent ${agent} --workspace ~/${agent} "$@"`, ...flags);
  }

  /** Returns the number of the change. */
  async propose(agent, intent, files = { [`${agent}.txt`]: `${intent}\n` }) {
    await this.hire(agent);
    this.write(agent, files);
    const said = await this.sh(`lonca -C ~/${agent} propose -i "$1" --auto --json || true`, intent);
    const { seq, outcome } = JSON.parse(said);
    if (seq === undefined || outcome === "deny") throw new Error(said);
    return seq;
  }

  async fate(change, flag = "") {
    return JSON.parse(await this.sh(`lonca change ${change} ${flag} --json || true`)).fate;
  }

  async pending() {
    return JSON.parse(await this.sh("lonca status --json")).pending.map(({ seq }) => seq);
  }

  /** Rejects whatever waits, so that the next test starts with an empty list. */
  async clear() {
    for (const seq of await this.pending()) await this.sh(`lonca --as ayse reject ${seq} -m Cleared || true`);
  }

  async configure(from, to) {
    const [, config] = (await this.sh("lonca policy show")).split(/^.* ==> .* <==\n/m);
    this.write(".", { "lonca.toml": config.replace(from, to) });
    await this.sh("lonca --as ayse policy set --config ~/lonca.toml || [ $? != 1 ]");
  }

  async serve(...flags) {
    await end(this.server);
    this.server = this.spawn("lonca", "ui", ...flags);
    this.link = await firstLine(this.server);
  }

  async close() {
    await end(this.server);
    await this.sh("lonca daemon stop || true");
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}
