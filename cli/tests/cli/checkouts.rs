//! The gate as a remote of the user's checkout, and the repositories that people really have.

use crate::shell::Shell;

#[test]
fn git_pulls_from_the_gate_and_pushes_through_it() {
    let mut shell = Shell::with_config("verification.test = 'test ! -e broken'", &["a"]);
    shell.run(
        r#"
        touch ~/a/agents; lonca -C ~/a propose -i "An agent's" --auto --wait
        touch mine; git add .; git commit -qm Mine; git rev-parse HEAD >~/id; git push lonca
        git pull -q lonca && ls && git merge-base --is-ancestor $(cat ~/id) HEAD
        touch broken; git add .; git commit -qm Broken; git push lonca
        git push lonca HEAD:other
        git clone -q lonca::shop ~/second && ls ~/second
        "#,
    );
    shell.matches("git_remote");
}

#[test]
fn a_pull_rewrites_no_commit_and_touches_no_uncommitted_work() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.run(
        "
        echo agent >>~/a/README; lonca -C ~/a propose -i one --auto --wait
        echo unsaved >>README; lonca pull; cat README
        git checkout -q README; touch mine; git add .; git commit -qm Mine; echo draft >>src/billing.rs; lonca pull
        git log --format=%s --first-parent; git status --short; cat README
        ",
    );
    shell.matches("pull_into_a_busy_checkout");
}

#[test]
fn odd_files_and_a_trunk_of_another_name_survive_a_change() {
    let shell = Shell::in_checkout();
    shell.write(
        "large.bin",
        (0..3_000_000u32)
            .flat_map(|it| it.wrapping_mul(2_654_435_761).to_le_bytes())
            .collect::<Vec<_>>(),
    );
    shell.quietly(
        r#"set -e; git branch -m release/2.x
        echo '*.txt text eol=crlf' >.gitattributes; printf 'a\r\nb\r\n' >'ödeme planı.txt'
        ln -s README link; echo : >run; chmod +x run; git add . 2>/dev/null
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; mkdir vendor; git commit -qm Odd
        lonca init --profile solo; lonca session start --agent a --workspace ../a"#,
    );
    assert_eq!(
        shell.quietly("cd ../a; git status --short; git branch --show-current; lonca diff"),
        "release/2.x\nno change\n"
    );
    shell.quietly(
        r#"set -e; cd ../a; printf 'c\r\n' >>'ödeme planı.txt'; ln -sf run link; chmod -x run; printf x >>large.bin
        lonca propose -i odd --auto --wait; cd ../shop; lonca pull
        for file in 'ödeme planı.txt' large.bin; do cmp "$file" "../a/$file"; done"#,
    );
    let listed = shell.quietly("git diff --format= --summary --name-only HEAD~ | wc -l; git ls-files -s link run vendor | cut -c-6; readlink link; git show 'HEAD:ödeme planı.txt'");
    assert_eq!(listed.trim_start(), "4\n120000\n100644\n160000\nrun\na\nb\nc\n");
    shell.audit();
}

#[test]
fn what_lonca_cannot_take_is_refused_with_the_cause() {
    let mut shell = Shell::in_checkout();
    shell.run(
        "
        git commit -q --allow-empty -m Second; git clone -q --depth 1 file://$PWD ~/shallow; lonca -C ~/shallow init
        git init -q --object-format=sha256 ~/sha256; lonca -C ~/sha256 init
        lonca init --profile solo | head -2; lonca session start --agent a --workspace ~/a >/dev/null
        git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:README),readme; git commit -qm Twin; git push -q lonca
        for name in .git .. .GIT; do git push lonca $(git commit-tree -p HEAD~ -m x $(printf '100644 blob %s\\t%s\\n' $(git rev-parse HEAD:README) $name | git mktree)):main 2>&1 | grep -v '^To\\|failed to'; done
        ",
    );
    shell.matches("refused_repositories");
}

#[test]
fn a_checkout_without_a_commit_gets_its_first_from_an_agent() {
    let shell = Shell::in_checkout();
    shell.quietly(
        "set -e; git init -q ~/new; cd ~/new; lonca init --profile solo; lonca session start --agent a --workspace ~/a
        echo first >~/a/file; lonca -C ~/a propose -i First --auto --wait; lonca pull",
    );
    assert_eq!(shell.quietly("cat ~/new/file"), "first\n");
    shell.audit();
}

#[test]
fn leaving_loses_nothing() {
    let mut shell = Shell::with_agents("solo", &["a", "b", "c"]);
    shell.quietly("cd ~/a; touch landed; lonca propose -i landed --auto --wait; cd ~/b; touch Makefile; lonca propose -i waits --auto; touch ~/c/draft");
    shell.run(
        "
        lonca leave
        for agent in a b c; do lonca -C ~/$agent session end >/dev/null; done; lonca leave | sort
        ls; git diff --name-only main...lonca/change-8; git remote; git bundle verify -q .git/lonca-shop.bundle
        ",
    );
    shell.matches("leaving");
}
