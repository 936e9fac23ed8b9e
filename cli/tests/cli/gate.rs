//! Leases, proposals and approvals.

use crate::shell::Shell;

#[test]
fn two_agents_change_one_file() {
    let mut shell = Shell::with_agents("cooperative", &["claude"]);
    shell.run(
        r#"
        lonca session start --agent codex --task 'log refunds' --paths 'src/**' --workspace ../codex
        cd ../claude/src
        lonca symbols billing.rs
        lonca lease acquire 'billing.rs#Client.charge' 'billing.rs#Client.refnd' -i 'check amounts'
        edit billing.rs 'debit()' 'check(); debit()'
        lonca diff --patch
        lonca propose -i 'Check amounts' --edits 'src/billing.rs#Client.charge'
        cd ../../codex
        lonca lease acquire src/billing.rs -i logging
        edit src/billing.rs 'credit()' 'credit(); log()'; echo more >>README
        lonca propose -i 'Log refunds' --edits 'src/billing.rs#Client.refund'
        git restore README
        lonca propose -i 'Log refunds' --auto --json
        lonca approve 8
        lonca lease list
        cd ../shop
        lonca pending
        lonca approve 4 --wait
        lonca approve 8 --wait --json
        lonca approve 8
        lonca change 8
        lonca log
        git -C ~/.lonca/repos/shop.git log -1 --format='%an: %B'; git -C ~/.lonca/repos/shop.git show main:src/billing.rs
        "#,
    );
    shell.matches("two_agents_change_one_file");
}

#[test]
fn changes_that_do_not_land() {
    let mut shell = Shell::with_agents("cooperative", &["claude"]);
    shell.run(
        r#"
        cd ../claude
        lonca propose -i nothing --auto
        echo one >new; lonca propose -i first --auto >/dev/null
        echo two >new; lonca propose -i second --auto >/dev/null
        lonca change 4 --wait
        (cd ../shop; lonca reject 5 -m 'not like this')
        lonca status
        lonca propose -i third --auto >/dev/null; lonca withdraw
        lonca lease release
        lonca session end
        lonca propose -i fourth --auto
        lonca change 1
        lonca change 99 --json
        "#,
    );
    shell.matches("changes_that_do_not_land");
}

#[test]
fn mistakes_get_their_exit_status_and_a_next_step() {
    let mut shell = Shell::with_agents("solo", &["claude"]);
    shell.run(
        r#"
        lonca lease acquire 'a.rs#f' -i x
        lonca session start --agent 'two words'
        lonca session start --agent a --paths 'src/['
        lonca session start --agent a --workspace .
        lonca session start --agent a --ttl 1year
        lonca session start --agent a --as nobody
        lonca human keygen bora >/dev/null; lonca session start --agent a
        lonca session start --agent a --as bora
        lonca status --repo other
        LONCA_SOCKET=$(printf '/%0110d' 0) lonca status
        cd ../claude
        lonca lease acquire src -i x
        lonca lease acquire 'a.rs#' -i x
        lonca lease acquire '../shop/README' -i x
        lonca session start --agent child --as ayse
        "#,
    );
    shell.matches("mistakes");
}

#[test]
fn an_agents_text_stays_text() {
    let shell = Shell::with_agents("cooperative", &["claude"]);
    shell.write("../claude/a\u{1b}[2J\u{202e}.txt", "\u{1b}]0;title\u{7}\n");
    shell.quietly(
        "cd ../claude && lonca propose --auto -i \"$(printf 'x\\033[31m\\nLonca-Agent: ayse')\"",
    );
    let printed = shell.quietly(
        "lonca pending && lonca status && lonca change 3 && lonca explain 3 && lonca log && lonca approve 3 --wait",
    );
    assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{printed:?}");
    let trailer =
        "git -C ~/.lonca/repos/shop.git log -1 --format='%(trailers:key=Lonca-Agent,valueonly)'";
    assert_eq!(shell.quietly(trailer).trim(), "claude");
}

#[test]
fn a_large_change_lands_and_its_facts_stay_out_of_the_line() {
    let shell = Shell::with_agents("solo", &["claude"]);
    for number in 0..300 {
        shell.write(
            &format!("../claude/gen/file{number}.rs"),
            format!("fn generated{number}() {{}}\n"),
        );
    }
    assert_eq!(
        shell.json("cd ../claude && lonca propose -i many --auto --wait")["fate"]["state"],
        "landed"
    );
    assert!(shell.json("lonca log -n 1")["entry"]["facts"]["blob"].is_string());
    assert_eq!(shell.json("lonca change 3")["diff"].as_array().unwrap().len(), 300);
    shell.audit();
}
