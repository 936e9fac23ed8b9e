#!/usr/bin/env bash
# Two agents change one Rust file through the gate, and the auditor replays the log.
# It uses the installed programs, and builds them if there are none.
# Everything happens in a temporary folder, which is removed at the end.
set -euo pipefail

if ! command -v lonca >/dev/null || ! command -v lonca-audit >/dev/null; then
    project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
    (cd "$project" && cargo build --workspace --locked)
    PATH=$(cd "$project" && cd "${CARGO_TARGET_DIR:-target}/debug" && pwd):$PATH
fi

scratch=$(mktemp -d /tmp/lonca-demo.XXXXXX)
export LONCA_HOME=$scratch/home XDG_CONFIG_HOME=$scratch/config
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
unset LONCA_SOCKET
trap 'cd /; lonca daemon stop >/dev/null; rm -rf "$scratch"' EXIT

say() { printf '\n# %s\n' "$*"; }
run() {
    local word shown='$'
    for word; do
        case $word in *[\ \#*]*) shown+=" '$word'" ;; *) shown+=" $word" ;; esac
    done
    echo "$shown"
    "$@"
}
denied() {
    local status=0
    run "$@" || status=$?
    [ "$status" -eq 1 ]
}
replace() {
    local text
    text=$(cat "$1")
    printf '%s\n' "${text/"$2"/$3}" >"$1"
}

mkdir -p "$scratch/shop/src"
cd "$scratch/shop"
echo 'A small billing library.' >README.md
cat >src/billing.rs <<'RUST'
pub struct Client {
    balance: i64,
}

impl Client {
    pub fn charge(&mut self, amount: i64) {
        self.balance -= amount;
    }
    pub fn refund(&mut self, amount: i64) {
        self.balance += amount;
    }
}
RUST
git init --quiet --initial-branch main
git add .
git -c user.name=ayse -c user.email=ayse@example.com commit --quiet --message 'Start'

say 'A human puts the checkout under the gate, and starts two sessions.'
run lonca human keygen ayse
run lonca init demo
run lonca session start --agent claude --paths 'src/**' --workspace "$scratch/claude"
run lonca session start --agent codex --paths 'src/**' --workspace "$scratch/codex"

say 'Both agents want the same method. The second is told who has it, and takes another.'
cd "$scratch/claude"
run lonca lease acquire 'src/billing.rs#Client.charge' -i 'reject bad amounts'
cd "$scratch/codex"
denied lonca lease acquire 'src/billing.rs#Client.charge' -i 'logging'
run lonca lease acquire 'src/billing.rs#Client.refund' -i 'logging'

say 'codex also edits a file outside its paths, and does not say so.'
replace src/billing.rs 'self.balance += amount;' 'eprintln!("refund {amount}");
        self.balance += amount;'
echo 'Refunds are logged.' >>README.md
denied lonca propose -i 'Log refunds' --edits 'src/billing.rs#Client.refund'
run git restore README.md
run lonca propose -i 'Log refunds' --edits 'src/billing.rs#Client.refund'

say 'claude changes the method next to it.'
cd "$scratch/claude"
replace src/billing.rs 'self.balance -= amount;' 'assert!(amount > 0);
        self.balance -= amount;'
run lonca propose -i 'Reject bad amounts' --edits 'src/billing.rs#Client.charge'

say 'Nothing watched these sessions, so both changes wait for the human.'
cd "$scratch/shop"
run lonca pending
run lonca approve 7 --wait
run lonca approve 8 --wait

say 'Both edits are on trunk.'
run git -C "$LONCA_HOME/repos/demo.git" --no-pager show main:src/billing.rs

say 'The log holds what was done and what was tried, and another program replays it.'
run lonca log --repo demo
run lonca-audit verify "$LONCA_HOME/repos/demo.git"
