//! What a proposal takes from a workspace, and what a sync does to one.

use crate::shell::{Shell, has_sandbox};

#[test]
fn a_proposal_commits_the_working_tree_and_runs_nothing_of_the_agents() {
    let mut shell = Shell::with_agents("solo", &["a"]);
    shell.write(".git/info/exclude", ".env.local\n");
    shell.write("../.config/git/ignore", "*.swp\n");
    shell.write("../a/.git/hooks/post-checkout", "#!/bin/sh\ntouch ~/ran\n");
    shell.run(
        "
        cd ../a
        git status --short --branch
        echo 1 >committed; git add .; git commit -qm mine; echo 2 >'boş luk'; rm README; ln -s src link
        echo secret >.env.local; touch x.swp; git init -q vendored; touch vendored/file
        chmod +x src/billing.rs .git/hooks/*; git config core.fsmonitor 'touch ~/ran'
        find .git -type f | sort | xargs cksum >~/before
        lonca diff
        find .git -type f | sort | xargs cksum | cmp - ~/before
        lonca propose -i everything --auto --wait 2>/dev/null
        lonca sync 2>/dev/null
        test ! -e ~/ran
        git config --unset core.fsmonitor; git status --short
        ",
    );
    shell.matches("what_a_proposal_takes");
}

#[test]
fn proposing_again_needs_no_sync_and_brings_back_nothing_that_was_undone() {
    let shell = Shell::with_config("take_backs.window_minutes = 0", &["a", "b"]);
    let land = |agent: &str, edit: &str| {
        shell.quietly(&format!("cd ../{agent} && {edit} && lonca propose -i x --auto --wait"));
    };
    let trunk = || shell.quietly("git -C ~/.lonca/repos/shop.git grep -h -E 'shop|v[0-9]|fn' main");
    land("a", "edit src/billing.rs debit v1 && echo v1 >doomed");
    land("a", "edit src/billing.rs v1 v2");
    land("b", "lonca sync && rm doomed && edit src/billing.rs v2 debit");
    land("a", "edit README shop shop2");
    land("a", "edit src/billing.rs credit v3");
    let expected =
        "A shop2.\n    pub fn charge(&self) { debit() }\n    pub fn refund(&self) { v3() }\n";
    assert_eq!(trunk(), expected);
    assert_eq!(shell.quietly("cd ../a && lonca diff"), "no change\n");
    assert_eq!(
        shell.quietly("cd ../a && lonca sync >/dev/null && git status --short && ls"),
        "README\nsrc\n"
    );
    shell.audit();
}

#[test]
fn a_sync_between_a_proposal_and_its_landing_repeats_nothing() {
    let shell = Shell::with_agents("cooperative", &["a", "b"]);
    shell.quietly("cd ../a && echo a >a && lonca propose -i a --auto");
    shell.quietly(
        "cd ../b && echo b >b && lonca propose -i b --auto && cd ../shop && lonca approve 6 --wait",
    );
    shell.quietly("cd ../a && lonca sync && cd ../shop && lonca approve 4 --wait");
    let diff = shell.json("cd ../a && echo c >c && lonca diff");
    assert_eq!(diff["files"], serde_json::json!([{ "path": "c", "change": "add" }]));
}

#[test]
fn a_sync_never_loses_an_edit() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.run(
        r"
        cd ../a
        edit src/billing.rs debit 'take'; git mv src/billing.rs src/pay.rs; echo theirs >README; echo tracked >local
        lonca propose -i move --auto --wait
        cd ../b
        edit src/billing.rs credit 'give'
        lonca propose -i edit --auto --wait
        echo mine >README; echo new >new; echo local >>.git/info/exclude; echo precious >local
        lonca sync
        git status --short --branch; cat local
        mv local ~; lonca sync
        git status --short --branch; cat README src/pay.rs
        lonca propose -i markers --auto
        git show refs/lonca/before-sync:README
        echo both >README; rm -r ~/.lonca/cache; lonca propose -i settled --auto --wait
        lonca sync; git status --short
        ",
    );
    shell.matches("sync");
}

#[test]
fn merge_file_works_as_a_filter_and_as_gits_driver() {
    let mut shell = Shell::in_checkout();
    shell.run(
        r#"
        cp src/billing.rs base; sed s/debit/take/ base >ours; sed s/credit/give/ base >theirs; sed s/debit/grab/ base >other
        lonca merge-file base ours theirs --path x.rs
        lonca merge-file base ours other --path x.rs
        lonca merge-file base ours missing --path x.rs
        git config merge.lonca.driver 'lonca merge-file %O %A %B --path %P --in-place'; echo '* merge=lonca' >.git/info/attributes
        git switch -qc side; cp theirs src/billing.rs; git commit -qam side; git switch -q main; cp ours src/billing.rs; git commit -qam main
        git merge -q --no-edit side >/dev/null; cat src/billing.rs
        test ! -e ~/.lonca
        "#,
    );
    shell.matches("merge_file");
}

#[test]
fn a_conflict_without_markers_is_not_proposed_unseen() {
    let mut shell = Shell::with_agents("solo", &["a", "b"]);
    shell.run(
        r"
        cd ../a
        printf 'a\0' >logo; lonca propose -i a --auto --wait
        cd ../b
        printf 'b\0' >logo; lonca sync
        lonca propose -i b --auto --wait
        lonca sync --keep logo
        lonca propose -i b --auto --wait
        ",
    );
    shell.matches("conflict_without_markers");
}

#[test]
fn an_ignored_file_that_was_added_by_force_stays_in_the_change() {
    let shell = Shell::with_agents("solo", &["a", "b"]);
    shell.quietly("cd ~/b; echo '*.log' >.gitignore; lonca propose -i ignore --auto --wait");
    shell.quietly("cd ~/a; lonca sync; touch kept.log other.log; git add -f kept.log");
    shell.quietly("cd ~/b; touch more; lonca propose -i more --auto --wait");
    let diff = shell.quietly("cd ~/a; lonca sync; lonca diff");
    assert!(diff.contains("kept.log") && !diff.contains("other.log"), "{diff}");

    if has_sandbox() {
        shell.quietly("lonca run --workspace ~/c sh -c 'touch kept.log; git add -f kept.log'");
        assert!(shell.quietly("git -C ~/c ls-files").contains("kept.log"));
    }
}

#[test]
fn a_workspace_whose_submodule_is_checked_out_is_not_cleaned() {
    let shell = Shell::in_checkout();
    shell.quietly(
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; git commit -qm Vendor
        lonca init --profile solo; lonca session start --agent a --workspace ~/a; lonca -C ~/a session end
        git clone -q . ~/a/vendor; git -C ~/a/vendor checkout -q HEAD^; echo work >>~/a/vendor/README",
    );
    assert!(shell.quietly("lonca clean").contains("its submodule vendor may have work"));
    assert!(shell.path("../a/vendor/README").exists());
}
