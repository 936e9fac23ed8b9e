//! `lonca policy`, `lonca explain`, and undoing an update.

use crate::shell::Shell;

const OPEN: &str = "permit(principal, action, resource);\n";
const REVIEW: &str = r#"permit(principal, action, resource);
@id("charges")
@escalate("money")
forbid(principal is Lonca::Agent, action == Lonca::Action::"change.propose", resource)
when { context.symbols.contains("src/billing.rs#Client.charge") };
"#;

fn after_one_landing() -> Shell {
    let shell = Shell::with_agents("solo", &["claude"]);
    shell.quietly(
        "cd ../claude && edit src/billing.rs debit take && lonca propose -i x --auto --wait",
    );
    shell.write("review.cedar", REVIEW);
    shell
}

#[test]
fn the_round_trip() {
    let mut shell = after_one_landing();
    shell.run(
        "
        lonca policy check --policy review.cedar
        lonca policy check --policy review.cedar --json
        lonca policy set --policy review.cedar
        git -C ~/.lonca/repos/shop.git show refs/lonca/policy:policy.cedar | cmp - review.cedar
        (cd ../claude; edit src/billing.rs take grab; lonca propose -i y --auto)
        lonca explain 7
        lonca undo 3000
        lonca undo 1
        lonca undo 5
        lonca undo 5
        git -C ~/.lonca/repos/shop.git diff --stat refs/lonca/policy~2 refs/lonca/policy
        lonca approve 7
        lonca explain 9 | grep -v context
        ",
    );
    shell.quietly("lonca change 7 --wait");
    shell.matches("policy_round_trip");
}

#[test]
fn show_gives_both_files_and_check_writes_nothing() {
    let shell = after_one_landing();
    let solo = lonca_core::policy::Profile::Solo.files_for(lonca_core::Format::LATEST);
    assert_eq!(
        shell.json("lonca policy show"),
        serde_json::json!({ "config": solo.config, "policy": solo.policy })
    );
    let shown = shell.quietly("lonca policy show");
    assert!(shown.contains(&solo.config) && shown.contains(&solo.policy));

    let store = "find ~/.lonca/repos -type f | sort | xargs cksum";
    let before = shell.quietly(store);
    shell.quietly("lonca policy check --policy review.cedar");
    assert_eq!(shell.quietly(store), before);
}

#[test]
fn lockouts_and_misspelt_keys_are_warned_of() {
    let mut shell = Shell::with_agents("solo", &[]);
    let forbid = |scope, condition| {
        format!(
            "{OPEN}@id(\"mine\")\nforbid(principal, {scope}, resource)\nwhen {{ {condition} }};"
        )
    };
    shell.write("everywhere.cedar", forbid("action", r#"context.path like "x/*""#));
    shell
        .write("guarded.cedar", forbid("action", r#"context has path && context.path like "x/*""#));
    shell.write(
        "typo.cedar",
        forbid(r#"action == Lonca::Action::"change.propose""#, "context.fils > 5"),
    );
    shell.write("closed.cedar", r#"permit(principal, action, resource) unless { action == Lonca::Action::"policy.update" };"#);
    shell.run(
        "
        lonca policy check --policy everywhere.cedar | sed -n '1,2p;13,$p'
        lonca policy check --policy guarded.cedar
        lonca policy check --policy typo.cedar
        lonca policy check --policy closed.cedar
        lonca policy set --policy closed.cedar
        lonca policy set --policy closed.cedar --force
        lonca undo 2
        ",
    );
    shell.matches("policy_warnings");
}

#[test]
fn bad_files_are_refused_and_the_policy_stays() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.write("syntax.cedar", "permit(principal, action, resource)\nwhen { 1 + };");
    shell.write(
        "deep.cedar",
        format!(
            "permit(principal, action, resource) when {{ {}true{} }};",
            "(".repeat(999),
            ")".repeat(999)
        ),
    );
    shell.write("huge.cedar", " ".repeat((1 << 20) + 1));
    shell.write("latin1.toml", b"# caf\xe9\n");
    shell.write("typo.toml", "[approvals]\npolicy_update = 2\n");
    shell.run(
        "
        lonca policy set --policy syntax.cedar
        lonca policy set --policy deep.cedar
        lonca policy check --policy huge.cedar
        lonca policy set --config latin1.toml
        lonca policy set --config typo.toml --json
        lonca policy set --config nowhere.toml
        lonca log
        ",
    );
    shell.matches("bad_policy_files");
}

#[test]
fn files_decide_alike_however_they_were_saved() {
    let shell = after_one_landing();
    let windows = format!("\u{feff}// İş kuralları\n{REVIEW}").replace('\n', "\r\n");
    shell.write("utf8.cedar", &windows);
    shell.write(
        "utf16.cedar",
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    let check = |file: &str| shell.json(&format!("lonca policy check --policy {file}"));
    assert_eq!(check("utf8.cedar"), check("review.cedar"));
    assert_eq!(check("utf16.cedar"), check("review.cedar"));
}

#[test]
fn a_second_human() {
    let mut shell = Shell::with_agents("hardened", &[]);
    shell.write("open.cedar", OPEN);
    shell.run(
        "
        lonca human keygen bora
        lonca human keygen bora
        lonca human enroll bora --key ~/.config/lonca/humans/bora.key --as ayse
        lonca human enroll bora --key ~/.config/lonca/humans/bora.pub --as ayse
        lonca policy set --policy open.cedar --as ayse
        lonca pending
        lonca approve 2 --as ayse
        lonca approve 2 --as bora --wait
        lonca policy show | tail -1
        ",
    );
    shell.matches("a_second_human");
}

#[test]
fn edit_keeps_what_it_does_not_set() {
    let mut shell = after_one_landing();
    shell.write("editor", "sed 's/^pin_minutes = 60/pin_minutes = 5/' \"$1\" >~/new; cat ~/new >\"$1\"; echo \"$RULE\" >>\"$2\"");
    shell.run(
        "
        EDITOR=true lonca policy edit
        EDITOR=false lonca policy edit
        EDITOR='sh editor' RULE='forbid(' lonca policy edit
        echo n | EDITOR='sh editor' lonca policy edit 2>&1 | tail -2
        cat ~/lonca-policy-*/lonca.toml | grep -c 'pin_minutes = 5'
        echo y | EDITOR='sh editor' lonca policy edit
        lonca policy show | grep pin_minutes
        ",
    );
    shell.matches("policy_edit");
}

#[test]
fn scenarios_run_against_an_authors_files() {
    let mut shell = Shell::in_checkout();
    shell.write("review.cedar", REVIEW);
    shell.write(
        "charge.toml",
        r#"
        profile = "solo"
        agents = ["claude"]
        files."src/billing.rs" = "impl Client { fn charge() { a() } }"

        [[step]]
        who = "claude"
        op = "change.propose"
        replace."src/billing.rs" = ["a()", "b()"]
        outcome = "escalate"
        reasons = ["policy:charges", "approvals=1"]
        "#,
    );
    shell.run(
        "
        lonca policy test charge.toml --policy review.cedar
        lonca policy test charge.toml
        cp review.cedar policy.cedar; lonca policy test charge.toml --json
        sed s/outcome/outcom/ charge.toml >typo.toml; lonca policy test typo.toml
        sed s/escalate/wait/ charge.toml >typo.toml; lonca policy test typo.toml
        test ! -e ~/.lonca
        ",
    );
    shell.matches("policy_test");
}
