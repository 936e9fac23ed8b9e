//! `lonca init`.

use crate::shell::Shell;

#[test]
fn a_bare_init_does_all_the_set_up_and_leaves_the_working_tree() {
    let mut shell = Shell::in_checkout();
    shell.run(
        "
        git branch -m trunk; echo draft >>README
        lonca status
        cd src
        lonca init
        git status --short --ignored
        lonca init
        lonca status
        git -C ~/.lonca/repos/shop.git for-each-ref --format='%(refname)'
        ssh-keygen -y -f ~/.config/lonca/humans/ayse.key >/dev/null 2>&1 || ! command -v ssh-keygen
        ",
    );
    shell.matches("bare_init");
}

#[test]
fn unusual_checkouts() {
    let mut shell = Shell::in_checkout();
    shell.run(
        "
        cd ..
        lonca init 2>&1 | tail -1
        git init -q 'Yeni Proje'; lonca init --import 'Yeni Proje' --profile solo | head -1
        lonca session start --agent a --workspace a >/dev/null; (cd a; echo 1 >one; lonca propose -i first --auto --wait)
        git clone -q --depth 1 file://$HOME/shop shallow; lonca init --import shallow
        git init -q --object-format=sha256 wide; lonca init --import wide
        git -C shop checkout -q --detach; lonca init --import shop
        lonca init empty | head -1
        lonca init empty
        lonca log
        ",
    );
    shell.matches("unusual_checkouts");
}

#[test]
fn a_command_in_another_checkout_says_which_repository_it_is_about() {
    let shell = Shell::with_agents("solo", &[]);
    let note = "this checkout is not under the gate, so this is about `shop`";
    assert!(shell.quietly("git init -q ~/other; cd ~/other; lonca pending").contains(note));
    assert!(!shell.quietly("lonca pending; cd ~; lonca pending").contains("note"));
}
