//! Reading the two policy files.

use lonca_core::policy::{Config, FILE_BYTES_MAX, PolicyFiles, Profile};
use lonca_core::{Outcome, Policy};
use strum::IntoEnumIterator;

use crate::model::{Model, OPEN, redecide};

fn parse(config: &str, policy: &str) -> Result<Policy, String> {
    Policy::parse(&PolicyFiles { config: config.into(), policy: policy.into() })
        .map_err(|it| it.to_string())
}

#[test]
fn what_cedar_accepts_in_silence_is_refused_with_its_line() {
    let rule = "forbid(principal, action, resource);";
    for (policy, expected) in [
        (format!("@id(\"a\") {rule}\n\n@id(\"a\")\n{rule}"), "line 3: two rules have the id `a`"),
        (format!("@id(\"policy1\") {rule}\n{rule}"), "line 2: two rules have the id `policy1`"),
        (format!("@id(\"a\")\n@escalte(\"x\")\n{rule}"), "line 2: unknown annotation `@escalte`; did you mean `@escalate`?"),
        (format!("@id(\"\") {rule}"), "line 1: an `@id` must be one line"),
        (format!("@approvals(\"2\") {rule}"), "needs `@escalate"),
        (format!("@escalate(\"x\") @approvals(\"0\") {rule}"), "from \"1\" to \"9\""),
        (format!("@escalate(\"x\") @approvals(\"10\") {rule}"), "from \"1\" to \"9\""),
        (format!("@escalate(\"x\") {OPEN}"), "belongs on a `forbid`"),
        ("\nforbid(principal == ?principal, action, resource);".into(), "line 2: a rule with `?principal`"),
        (
            "forbid(principal, action, resource)\nwhen { action == Lonca::Action::\"file.modfy\" };".into(),
            "line 2: unknown action `file.modfy`; did you mean `file.modify`?",
        ),
        ("forbid(principal, action == Lonca::Action::\"change.integrate\", resource);".into(), "unknown action"),
        ("forbid(principal, action == Action::\"approve\", resource);".into(), "did you mean `Lonca::Action`?"),
        ("// ğ\n\nforbid(principal, action resource);".into(), "line 3: unexpected token `resource`"),
    ] {
        let problem = parse("", &policy).unwrap_err();
        assert!(problem.starts_with("policy.cedar") && problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_wrong_key_or_type_is_refused_with_its_line_and_the_nearest_name() {
    for (config, expected) in [
        (
            "[approvals]\npolicy_update = 2",
            "line 2: unknown key `policy_update`; did you mean `policy_updates`?",
        ),
        ("\n[verfication]", "line 2: unknown key `verfication`; did you mean `verification`?"),
        ("test = \"make\"", "did you mean `test` in `[verification]`?"),
        ("[leases]\nttl_minutes = 5", "did you mean `ttl_minutes_max`?"),
        (
            "[leases]\n\npin_minutes = \"60\"",
            "line 3: invalid type: string \"60\", expected a whole number",
        ),
        ("[approvals]\nchanges = 0", "line 2: `0` is not a number of humans"),
        ("[paths]\ncritical = [\"a[\"]", "line 2: `a[` is not a glob"),
        ("[leases]\npin_minutes =\u{a0}5", "pin_minutes =<no-break space>5"),
    ] {
        let problem = parse(config, OPEN).unwrap_err();
        assert!(problem.starts_with("lonca.toml") && problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let config = "# ğ\n[verification]\ntest = '''\nmake\nmake test\n'''\n";
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        parse(&saved(config), &saved(OPEN)).unwrap().config(),
        parse(config, OPEN).unwrap().config()
    );
}

#[test]
fn the_size_limit_is_exact() {
    assert!(parse(&" ".repeat(FILE_BYTES_MAX), OPEN).is_ok());
    assert!(parse(&" ".repeat(FILE_BYTES_MAX + 1), OPEN).unwrap_err().contains("1 MiB"));
}

#[test]
fn deep_rules_get_the_same_answer_on_a_small_stack() {
    let rule =
        |condition: String| format!("permit(principal, action, resource) when {{ {condition} }};");
    let nested = move |depth| rule(format!("{}true{}", "(".repeat(depth), ")".repeat(depth)));
    let chained = move |terms| rule(format!("{}true", "context.tainted || ".repeat(terms)));
    let small = std::thread::Builder::new().stack_size(256 << 10);
    let thread = small.spawn(move || {
        let model = Model::after(&[]);
        let (state, entry, _) = model.transitions().last().unwrap();
        for policy in [nested(240), chained(240)] {
            assert_eq!(
                redecide(state, entry, &parse("", &policy).unwrap()).outcome,
                Outcome::Allow
            );
        }
        for policy in [nested(300), chained(600), nested(500_000), chained(50_000)] {
            assert!(parse("", &policy).unwrap_err().contains("depth"));
        }
        assert!(parse(&format!("a = {}", "[".repeat(500_000)), OPEN).is_err());
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn the_profiles_parse_and_the_cooperative_one_spells_out_the_defaults() {
    for profile in Profile::iter() {
        let policy = Policy::parse(&profile.files()).unwrap();
        assert_eq!(policy.config().paths, Config::default().paths);
        assert_eq!(policy.rule(&"revert-loop".parse().unwrap()).unwrap().approvals, Some(1));
        // Left out, this one key is on the safe side.
        let mut config = policy.config().clone();
        config.sandbox.other_hosts = Config::default().sandbox.other_hosts;
        assert_eq!(config == Config::default(), profile == Profile::Cooperative);
    }
}
