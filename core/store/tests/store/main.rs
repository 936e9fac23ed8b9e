//! Facts and merges of whole trees.
#![cfg(test)]

mod concerns;

use lonca_core::{FileChange, ObjectId};
use lonca_store::{File, Mode, Store};

const TEXT: &str = "one\ntwo\nthree\nfour\nfive\n";

/// A file's text starts with `x:` if it is executable, and with `l:` if it is a link.
type Files<'a> = &'a [(&'a str, &'a str)];

struct Fixture {
    store: Store,
    _folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        git2::Repository::init_bare(folder.path()).unwrap();
        Self { store: Store::open_read_only(folder.path()).unwrap(), _folder: folder }
    }

    fn tree(&self, files: Files) -> ObjectId {
        let files = files.iter().map(|(path, text)| {
            let (mode, text) = match text.split_once(':') {
                Some(("x", text)) => (Mode::Executable, text),
                Some(("l", text)) => (Mode::Symlink, text),
                _ => (Mode::Plain, *text),
            };
            (
                path.parse().unwrap(),
                Some(File { mode, id: self.store.write_blob(text.as_bytes()).unwrap() }),
            )
        });
        self.store.write_tree(None, files.collect::<Vec<_>>()).unwrap().0
    }
}

#[track_caller]
fn merges(base: Files, ours: Files, theirs: Files, expected: Files, conflicts: &[&str]) -> bool {
    let it = Fixture::new();
    let merged = it.store.merge(it.tree(base), it.tree(ours), it.tree(theirs)).unwrap();
    assert_eq!(it.store.diff(it.tree(expected), merged.tree).unwrap(), []);
    assert_eq!(merged.conflicts.iter().map(ToString::to_string).collect::<Vec<_>>(), conflicts);
    merged.follows_rename
}

#[test]
fn trees_are_written_as_git_writes_them() {
    let it = Fixture::new();
    let tree = it.tree(&[("a.txt", "1"), ("a/b", "x:2"), ("a-b", "l:3"), ("a0", "4")]);
    let mut index = git2::Index::new().unwrap();
    index.read_tree(&it.store.git().find_tree(lonca_store::oid(tree)).unwrap()).unwrap();
    assert_eq!(index.write_tree_to(it.store.git()).unwrap(), lonca_store::oid(tree));
}

#[test]
fn add_against_add() {
    merges(&[], &[("a", "same\n")], &[("a", "same\n")], &[("a", "same\n")], &[]);
    merges(
        &[],
        &[("a.rs", "fn f() {}\n")],
        &[("a.rs", "fn g() {}\n")],
        &[("a.rs", "fn f() {}\nfn g() {}\n")],
        &[],
    );
    let marked = "<<<<<<< ours\none\n=======\ntwo\n>>>>>>> theirs\n";
    merges(&[], &[("a", "one\n")], &[("a", "two\n")], &[("a", marked)], &["a#<file>"]);
}

#[test]
fn delete_against_edit_conflicts_and_keeps_the_edit() {
    merges(&[("a", TEXT)], &[], &[("a", "new\n")], &[("a", "new\n")], &["a#<file>"]);
    merges(&[("a", TEXT)], &[("a", "new\n")], &[], &[("a", "new\n")], &["a#<file>"]);
    merges(&[("d/a", TEXT)], &[], &[], &[], &[]);
}

#[test]
fn file_against_folder_conflicts_and_keeps_both() {
    let both = [("a/b", "1"), ("a~conflict", "2")];
    merges(&[], &[("a/b", "1")], &[("a", "2")], &both, &["a#<file>"]);
    merges(&[], &[("a", "2")], &[("a/b", "1")], &both, &["a#<file>"]);
    merges(
        &[("a", "2")],
        &[("a", "2"), ("c", "3")],
        &[("a/b", "1")],
        &[("a/b", "1"), ("c", "3")],
        &[],
    );
}

#[test]
fn a_mode_merges_with_an_edit() {
    merges(&[("a", "1\n")], &[("a", "x:1\n")], &[("a", "2\n")], &[("a", "x:2\n")], &[]);
    merges(&[], &[("a", "x:1\n")], &[("a", "1\n")], &[("a", "1\n")], &["a#<file>"]);
}

#[test]
fn links_and_binaries_are_never_merged_and_their_version_is_kept() {
    merges(
        &[("a", "l:one")],
        &[("a", "l:two")],
        &[("a", "l:three")],
        &[("a", "l:three")],
        &["a#<file>"],
    );
    merges(&[("a", "1\n")], &[("a", "l:two")], &[("a", "3\n")], &[("a", "3\n")], &["a#<file>"]);
    merges(
        &[("a", "\x001")],
        &[("a", "\x002")],
        &[("a", "\x003")],
        &[("a", "\x003")],
        &["a#<file>"],
    );
}

#[test]
fn a_rename_is_followed_from_either_side() {
    let (renamed, edited) = (TEXT.replace("one", "1"), TEXT.replace("five", "5"));
    let both = [("b", "1\ntwo\nthree\nfour\n5\n")];
    assert!(merges(&[("a", TEXT)], &[("b", &renamed)], &[("a", &edited)], &both, &[]));
    assert!(merges(&[("a", TEXT)], &[("a", &edited)], &[("b", &renamed)], &both, &[]));
    assert!(merges(&[("a", TEXT)], &[("b", &renamed)], &[("b", &edited)], &both, &[]));
}

#[test]
fn a_doubtful_rename_conflicts() {
    let (base, copies) = ([("a", TEXT)], [("b", TEXT), ("c", TEXT)]);
    merges(&base, &[("b", TEXT)], &[("c", TEXT)], &copies, &["a#<file>"]);
    merges(&base, &[], &[("b", TEXT)], &[("b", TEXT)], &["a#<file>"]);
    merges(
        &base,
        &copies,
        &[("a", "new\n")],
        &[("a", "new\n"), copies[0], copies[1]],
        &["a#<file>"],
    );
}

#[test]
fn modes_links_and_submodules_are_changes() {
    let it = Fixture::new();
    let with_submodule = |files, byte| {
        let file = File { mode: Mode::Submodule, id: ObjectId([byte; 20]) };
        it.store
            .write_tree(Some(it.tree(files)), [("vendor".parse().unwrap(), Some(file))])
            .unwrap()
            .0
    };
    let old = with_submodule(
        &[("run.rs", "fn f() {}\n"), ("link.rs", "l:a"), ("t.rs", "#[test]\nfn t() {}\n")],
        1,
    );
    let new = with_submodule(
        &[("run.rs", "x:fn f() {}\n"), ("link.rs", "l:b"), ("t.rs", "l:elsewhere")],
        2,
    );
    let delta = it.store.delta(old, new).unwrap();

    let edits: Vec<_> = delta.edits.iter().map(ToString::to_string).collect();
    assert_eq!(edits, ["link.rs#<file>", "run.rs#<file>", "t.rs#<file>", "vendor#<file>"]);
    assert!(delta.files.iter().all(|(_, change)| *change == FileChange::Modify));
    assert_eq!(delta.tests_deleted, ["t.rs#t".parse().unwrap()].into());
}

#[test]
fn a_name_with_a_slash_is_refused() {
    let it = Fixture::new();
    let entry = [b"100644 a/b\0", &it.store.write_blob(b"").unwrap().0[..]].concat();
    let tree = it.store.git().odb().unwrap().write(git2::ObjectType::Tree, &entry).unwrap();
    let error = it.store.delta(it.tree(&[]), lonca_store::object_id(tree)).unwrap_err();
    assert_eq!(error.to_string(), "the tree at `a/b` is malformed");
}
