// Has Jest, Vitest and Mocha leave a report for Lonca. Node loads this before every program.

const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

/** @typedef {{ file?: string, titlePath(): string[] }} MochaTest */
/** @typedef {{ on(event: string, listener: (test: MochaTest, error?: Error) => void): void }} MochaRunner */

const program = process.argv[1] || "";
const report = path.join(__dirname, "..", `${Date.now()}-${process.pid}.json`);

/** @param {string} option */
function isGiven(option) {
  return process.argv.some((word) => word.startsWith(option));
}

/** @param {string[]} options */
function addOptions(options) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
  start();
}

// The file stays empty if the run does not get to its end.
function start() {
  process.env.LONCA_IN_TEST_RUN = "1";
  fs.writeFileSync(report, "");
}

function watchMocha() {
  const { Runner } = createRequire(fs.realpathSync(program))("../lib/mocha");
  const run = Runner.prototype.run;
  /** @this {MochaRunner} @param {unknown[]} given */
  Runner.prototype.run = function (...given) {
    if (process.env.LONCA_IN_TEST_RUN) return run.apply(this, given);
    start();
    /** @type {object[]} */
    const testResults = [];
    for (const [event, status] of Object.entries({ pass: "passed", fail: "failed", pending: "pending" })) {
      this.on(event, (test, error) => {
        const ancestorTitles = test.titlePath();
        const result = { title: ancestorTitles.pop(), ancestorTitles, status, failureMessages: [`${error}`] };
        testResults.push({ name: test.file, assertionResults: [result] });
      });
    }
    this.on("end", () => fs.writeFileSync(report, JSON.stringify({ testResults })));
    return run.apply(this, given);
  };
}

// A run that a test starts is that test's own business.
if (!process.env.LONCA_IN_TEST_RUN && !isGiven("--version") && !isGiven("--outputFile")) {
  const name = path.parse(program).name;
  if (name === "jest") {
    addOptions(["--json", `--outputFile=${report}`]);
  } else if (name === "vitest") {
    const shown = isGiven("--reporter") ? [] : ["--reporter=default"];
    addOptions([...shown, "--reporter=json", `--outputFile.json=${report}`]);
  } else if (
    /[\\/](\.bin[\\/]_?mocha|mocha[\\/](bin[\\/]_?mocha|lib[\\/]cli[\\/]cli))(\.c?js)?$/.test(program)
  ) {
    try {
      watchMocha();
    } catch {
      // A Mocha that is laid out otherwise still says how many tests passed.
    }
  }
}
