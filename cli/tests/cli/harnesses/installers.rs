//! The real programs, laid out as installers lay them out. The other tests use npm's layout.

use super::{Calls, User};

/// `$CLAUDE` is Claude Code's one file, `$CODEX` the folder of Codex's release, and `$MODULES` npm's.
const PRELUDE: &str = r#"
    MODULES=$(dirname "$(command -v codex)")/..; CLAUDE=$(realpath "$(command -v claude)")
    CODEX=$(echo "$MODULES"/@openai/codex-linux-*/vendor/*); cd ~; mkdir -p bin
    put() { mkdir -p "$(dirname "$2")"; cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }; }
    link() { mkdir -p "$(dirname "$2")"; ln -s "$1" "$2"; }
"#;

/// `~/bin` is first on the `PATH`.
#[track_caller]
fn works(harness: &str, layout: &str) {
    let (user, calls) = (User::signed_in(harness), Calls(harness));
    user.shell.quietly(&format!("set -e; {PRELUDE}\n{layout}"));
    let terminal =
        user.run("work", &calls.unasking(), vec![calls.shell("echo the $((6 * 7))nd call")]);
    terminal.wait_until("a call", || user.makers.has_heard("the 42nd call"));
    user.assert_untainted();
}

#[test]
#[ignore = "needs the real program"]
fn claudes_own_installer() {
    works(
        "claude",
        "put $CLAUDE .local/share/claude/versions/2.1; link ~/.local/share/claude/versions/2.1 bin/claude",
    );
}

#[test]
#[ignore = "needs the real program"]
fn codexs_own_installer() {
    works(
        "codex",
        "p=~/.codex/packages/standalone; put $CODEX $p/releases/1; link $p/releases/1 $p/current
         link bin/codex $p/releases/1/codex; link $p/current/codex bin/codex",
    );
}

#[test]
#[ignore = "needs the real program"]
fn a_homebrew_cask() {
    works(
        "codex",
        "put $CODEX/bin brew/Caskroom/codex/1; link ../Caskroom/codex/1/codex brew/bin/codex
         link ../brew/bin/codex bin/codex",
    );
}

#[test]
#[ignore = "needs the real program"]
fn a_version_managers_shim() {
    works(
        "codex",
        r#"p=.asdf/installs/nodejs/22; put $MODULES/@openai $p/lib/node_modules/@openai; echo 'nodejs 22' >.tool-versions
           link ../lib/node_modules/@openai/codex/bin/codex.js $p/bin/codex; mkdir .asdf/shims
           printf '#!/bin/sh\nread -r _ v <~/.tool-versions\nexec "${ASDF_DATA_DIR:-$HOME/.asdf}/installs/nodejs/$v/bin/codex" "$@"' >.asdf/shims/codex
           chmod +x .asdf/shims/codex; link ../.asdf/shims/codex bin/codex"#,
    );
}

#[test]
#[ignore = "needs the real program"]
fn a_script_that_wraps_it() {
    works(
        "claude",
        r#"put $CLAUDE tools/claude; printf '#!/bin/sh\nexec "$HOME/tools/claude" "$@"' >bin/claude; chmod +x bin/claude"#,
    );
}
