//! Taking changes back.

use crate::shell::Shell;

#[test]
fn an_undo_is_a_change_through_the_same_gate() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.quietly(
        "cd ../a && edit src/billing.rs debit take && lonca propose -i Take --auto --wait",
    );
    shell.quietly(
        "cd ../a && edit src/billing.rs credit give && lonca propose -i Give --auto --wait",
    );
    shell.quietly(
        "cd ../a && edit src/billing.rs give grant && lonca propose -i Grant --auto --wait",
    );
    shell.run(
        "
        lonca undo 3 --wait
        git -C ~/.lonca/repos/shop.git show main:src/billing.rs | grep fn
        lonca explain 11 | grep revert
        lonca undo 3
        lonca undo 6
        lonca undo 2
        lonca undo 11 --wait
        printf 'verification.test = \\42grep -q grant src/billing.rs\\42' >~/lonca.toml; lonca policy set --config ~/lonca.toml 2>/dev/null
        lonca undo 10 --wait | head -2
        ",
    );
    shell.matches("undo");
}

#[test]
fn all_that_an_agent_did_is_reverted_after_a_preview() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly("lonca session start --agent a --workspace ../a2");
    for (workspace, edit) in
        [("a", "echo 1 >one"), ("b", "echo b >b"), ("a", "echo 2 >one"), ("a2", "rm README")]
    {
        shell.quietly(&format!(
            "cd ../{workspace} && {edit} && lonca propose -i '{edit}' --auto --wait"
        ));
    }
    shell.quietly("cd ../a && touch Makefile && lonca propose -i waits --auto");
    shell.run(
        "
        lonca revert --agent a
        echo y | lonca revert --agent a --wait
        git -C ~/.lonca/repos/shop.git ls-tree --name-only main
        lonca revert --session $(cd ../b; lonca status | grep -o -m1 'ses_[0-9a-f]*') --yes --wait
        lonca revert --agent b
        ",
    );
    shell.matches("revert");
}
