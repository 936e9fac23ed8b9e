//! Taking an earlier edit back, as opposed to editing it further.

use lonca_symbols::{ChangedLines, Edit, reapply, takes_back};

fn edit<'a>(old: &'a str, new: &'a str) -> Edit<'a> {
    Edit { old: old.as_bytes(), new: new.as_bytes() }
}

fn is_taken_back(path: &str, [before, landed, proposed]: [&str; 3]) -> bool {
    let mut changed = ChangedLines::default();
    changed.include(edit(landed, proposed));
    takes_back(path, edit(before, landed), edit(landed, proposed), &changed)
}

const FOO: &str = "def keep():\n    pass\n\ndef foo():\n    return 1\n";
const KEEP: &str = "def keep():\n    pass\n";

#[test]
fn these_take_work_back() {
    for versions in [
        ["x = 1\n", "x = 2\n", "x = 1\n"],
        ["x = 1\n", "x = 2\n", "    x=1\r\nmore\r\n"],
        ["a\nb\nc\nd\n", "A\nb\nc\nD\n", "a\nb\nc\nD\n"],
        ["a\n", "a\nb\nc\n", "a\nb\n"],
        ["a\nobsolete\nc\n", "a\nc\n", "a\nobsolete\nc\n"],
        ["list\n", "list\nfix the parser\n", "list\nnew colours\n"],
        [KEEP, FOO, "def keep():\n    pass\n\ndef bar():\n    return 2\n"],
        ["a\n", "a\nroute('/users', list_users)\n", "a\nroute('/orders', list_orders)\n"],
        ["write(x)\ncheck(x)\n", "check(x)\nwrite(x)\n", "write(x)\ncheck(x)\n"],
        [
            "def g():\n    run()\n",
            "def g():\n    check_auth()\n    run()\n",
            "def g():\n    run()\n\ndef h():\n    check_auth()\n",
        ],
    ] {
        assert!(is_taken_back("f.py", versions), "{versions:?}");
    }
}

#[test]
fn these_do_not() {
    for versions in [
        ["x = 1\n", "x = 2\n", "x = 3\n"],
        ["x = 1\n", "x = 2\n", "something else\n"],
        ["a\n", "a\ncolour = red\n", "a\ncolour = blue\n"],
        ["a\n", "a\nretry(3)\n", "a\nretry(15, backoff)\n"],
        ["a\n", "a\nfix\n", "a\nfixed better\n"],
        ["a\nb\n", "a\nnew\nb\n", "a\nb\nnew\n"],
        ["a\nb\n", "a\nnew\nb\n", "a\n    new\n"],
        ["a\nb\nc\n", "b\nc\na\n", "b\nc\n"],
        [KEEP, FOO, "def keep():\n    pass\n\ndef bar():\n    return 1\n"],
        [KEEP, FOO, "def keep():\n    pass\n\ndef foo():\n    raise Error\n"],
    ] {
        assert!(!is_taken_back("f.py", versions), "{versions:?}");
    }
}

#[test]
fn only_what_the_base_still_has_can_be_taken_back() {
    let (landed, proposed) = (edit("a\n", "a\nb\nc\n"), edit("top\na\nc\n", "a\nc\n"));
    let mut changed = ChangedLines::default();
    changed.include(proposed);
    assert!(!takes_back("f", landed, proposed, &changed));
}

#[test]
fn reapplying_puts_back_what_was_restored_and_keeps_what_was_edited() {
    let reapplied = |current: &str| {
        let it = reapply(b"x=1\n2\n3\n4\n", b"x=2\n2\n3\n4\nfix\n", current.as_bytes());
        (!it.is_in_doubt).then(|| String::from_utf8(it.text).unwrap())
    };
    assert_eq!(reapplied("x=1\n2\nthree\n4\n").unwrap(), "x=2\n2\nthree\n4\nfix\n");
    assert_eq!(reapplied("x=3\n2\n3\n4\nfixed\n").unwrap(), "x=3\n2\n3\n4\nfixed\n");
    assert_eq!(reapplied("x=1\n2\n3\n4\nunrelated\n"), None);
    assert_eq!(reapplied("x=1\ntwo\n3\n4\n"), None);
}
