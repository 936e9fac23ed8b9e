//! The main job on a real project: two harnesses, as people start them, in pallets/click.

use super::{Calls, Terminal, User};
use crate::shell::Shell;

#[test]
#[ignore = "needs the real programs and a copy of click"]
fn claude_and_codex_each_land_a_change_with_no_human() {
    let tools = std::env::var("LONCA_TEST_TOOLS").unwrap();
    let user = User::of(Shell::in_checkout());
    user.shell.quietly(&format!(
        "set -e; cd ~; rm -rf shop; git clone -q {tools}/click shop; cd shop; python3 -m venv .venv
         .venv/bin/pip install -q --no-index --find-links {tools}/wheels pytest -e ."
    ));
    let init = Terminal::start(&user, "init", "lonca init");
    init.wait_for("[Y/n]");
    init.press("y");
    init.wait_for("ended with 0");
    let work = [
        (
            "claude",
            "src/click/formatting.py",
            "    widths: dict[int, int] = {}",
            "    widths: dict[int, int] = dict()",
        ),
        (
            "codex",
            "src/click/utils.py",
            r#"    return "-".join(name.split()).lower()"#,
            r#"    return "-".join(name.lower().split())"#,
        ),
    ];
    let terminals = work.map(|(harness, file, old, new)| {
        user.sign_in(harness);
        user.makers.sign_in(&user.shell, harness, 0);
        let mut steps = Calls(harness).edit(&format!("{}/{harness}/{file}", user.home()), old, new);
        steps.push(Calls(harness).propose());
        user.run(harness, harness, steps)
    });
    for terminal in &terminals {
        terminal.wait_for("Done.");
        terminal.wait_until("both changes", || {
            user.shell.quietly("lonca events").matches("landed as").count() == 2
        });
        assert!(terminal.quit().contains(", green"));
    }
    user.assert_untainted();
    assert!(user.shell.quietly("lonca check").contains("pytest"));
    assert_eq!(user.shell.entries("approve").len(), 0);
    user.shell.quietly("lonca pull");
    for (harness, file, _, new) in work {
        assert!(user.shell.quietly(&format!("cat {file}")).contains(new));
        user.makers.assert_signed_in(&user.shell, harness);
    }
    user.shell.quietly("lonca-audit verify ~/.lonca/repos/shop.git --cross-check");
}
