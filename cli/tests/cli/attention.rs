//! Nothing waits unseen: `notify`, `status`, taint, `--hold` and `try`.

use crate::shell::{Shell, has_sandbox};

#[test]
fn the_humans_command_hears_what_waits_fails_and_blocks_as_data() {
    let shell = Shell::with_config("verification.test = 'test ! -e broken'", &["a", "b"]);
    shell.write(
        "../.config/lonca/config.toml",
        r#"notify = 'printf "%s\n" "$LONCA_REPO $LONCA_EVENT $LONCA_MESSAGE $(cat)" >>~/heard'"#,
    );
    shell.quietly(
        r#"cd ~/a; touch Makefile; lonca propose -i make --auto --wait
        cd ~/b; lonca negotiate ask Makefile -m '$(touch ~/ran) `touch ~/ran`"; touch ~/ran'
        lonca lease release; touch broken; lonca propose -i broken --auto --wait
        until [ $(cat ~/heard | wc -l) -ge 3 ]; do sleep 0.05; done"#,
    );
    assert_eq!(
        shell.quietly("cut -d' ' -f-2 ~/heard | sort -u"),
        "shop failed\nshop lease_wanted\nshop pending\n"
    );
    assert!(
        shell.quietly("cat ~/heard").contains("$(touch ~/ran)") && !shell.path("../ran").exists()
    );
}

#[test]
fn status_lists_what_did_not_land_with_the_way_to_go_on() {
    let mut shell =
        Shell::with_config("verification.test = 'test ! -e broken'", &["a", "b", "c", "d"]);
    shell.quietly(
        "cd ~/a; edit src/billing.rs debit one; lonca propose -i lands --auto --wait
        cd ~/b; edit src/billing.rs debit two; lonca propose -i conflicts --auto --wait
        cd ~/c; touch broken; lonca propose -i fails --auto --wait
        cd ~/d; touch Makefile; lonca propose -i unwanted --auto
        cd ~/shop; lonca reject $(lonca pending | sed -n 's/^#\\([0-9]*\\).*/\\1/p') -m 'not now'",
    );
    shell.run("lonca status | sed -n '/^did not land/,/^$/p'");
    shell.matches("setbacks");
}

#[test]
fn a_tainted_change_says_by_what_and_how_to_trust_it() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.write("../fetch", r#"{"hook_event_name": "PreToolUse", "tool_name": "WebFetch", "tool_input": {"url": "https://docs.example/x"}}"#);
    shell.quietly("for it in a b; do lonca session start --agent $it --harness claude --workspace ~/$it; done");
    shell.run(
        "
        lonca -C ~/a hook claude <~/fetch; touch ~/a/a; lonca -C ~/a propose -i a --auto >/dev/null; lonca pending
        lonca policy trust web:docs.example
        lonca -C ~/b hook claude <~/fetch; lonca session list | grep -c tainted
        ",
    );
    shell.matches("trusting_a_source");
}

#[test]
fn a_held_change_is_tried_on_trunk_before_it_is_approved() {
    if !has_sandbox() {
        return;
    }
    let mut shell = Shell::with_agents("solo", &["other"]);
    shell.run(
        "
        lonca run --hold --workspace ~/work sh -c 'edit() { sed -i s/$2/$3/ $1; }; edit src/billing.rs debit held; lonca propose -i held --auto' 2>/dev/null
        edit ~/other/src/billing.rs credit landed; lonca -C ~/other propose -i other --auto --wait
        lonca try 5 --into ~/try --run 'grep fn src/billing.rs; test ! -e ~/shop'
        git -C ~/try status --short
        lonca try 8
        lonca approve 5 --wait
        ",
    );
    shell.matches("hold_and_try");
}

#[test]
fn a_no_break_space_in_the_preferences_is_named() {
    let shell = Shell::with_agents("solo", &[]);
    shell.write("../.config/lonca/config.toml", "notify\u{a0}= 'true'\n");
    let (_, said) = shell.try_run("lonca doctor");
    assert!(said.contains("notify<no-break space>="), "{said}");
}
