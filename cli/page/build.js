// Bundles `src` into the files that the program embeds. With --check, it only compares them.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

/** react-diff-view comes as one file, with these inside. */
const INLINED = ["classnames", "diff-match-patch", "gitdiff-parser", "lodash", "shallow-equal", "warning"];

process.chdir(import.meta.dirname);
const { outputFiles, metafile } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: [
    { in: "src/main.tsx", out: "page" },
    { in: "src/styles/page.css", out: "page" },
  ],
  outdir: "dist",
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  legalComments: "eof",
  metafile: true,
  write: false,
});

/** Most libraries have their notice only in a file of its own, which a bundler leaves behind. */
function notices() {
  const inputs = Object.entries(metafile.outputs["dist/page.js"].inputs);
  const bundled = inputs
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => /^node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
  const texts = [...new Set([...bundled, ...INLINED])].sort().map((name) => {
    const folder = `node_modules/${name}`;
    const { version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const file = readdirSync(folder).find((it) => /^licen[cs]e/i.test(it));
    const text = file ? readFileSync(`${folder}/${file}`, "utf8").trim() : "";
    return `${name} ${version} (${license})\n\n${text.replaceAll("*/", "* /").replaceAll("\r", "")}`;
  });
  return `/*! The libraries in this file:\n\n${texts.join("\n\n---\n\n")}\n*/\n`;
}

for (const { path, text } of outputFiles) {
  const whole = path.endsWith(".js") ? text + notices() : text;
  if (!process.argv.includes("--check")) writeFileSync(path, whole);
  else if (readFileSync(path, "utf8") !== whole) {
    console.error(`${path} is not current. Run: npm run build`);
    process.exitCode = 1;
  }
}
