//! The limits that take gigabytes or minutes to reach. `cli/tests/real limits` runs these.

use std::io::Write;

use lonca_core::{Line, ObjectId, Op, Proposal, Work};
use lonca_daemon::client::{Client, Identity};
use lonca_daemon::limits::*;
use lonca_daemon::protocol::{GetStatus, Receipt};
use lonca_daemon::{Error, KeyFile};
use lonca_store::{File, Mode, Store};

use crate::limits::capped;
use crate::reports::last_reports;
use crate::shell::Shell;

/// Proposes `tree` as the human, with no claim, so that it is denied if it is within the limits.
fn propose(shell: &Shell, tree: ObjectId, pack: &[u8]) -> Result<Receipt, Error> {
    let (mut client, repo) =
        (Client::connect(&shell.path("../.lonca/lonca.sock"))?, "shop".parse().unwrap());
    let status = client.call(&GetStatus { repo: "shop".parse().unwrap(), all: false })?;
    let name = status.humans.into_keys().next().unwrap();
    let key = Box::new(KeyFile::read(&shell.path(&format!("../.config/lonca/humans/{name}.key")))?);
    let proposal =
        Proposal::new(Work { base: status.trunk, tree }, Default::default(), Line::default());
    let request =
        client.request(&repo, &Identity::Human { name, key }, Op::ChangePropose(proposal))?;
    client.upload(pack)?;
    client.call(&request)
}

fn trunks_tree(shell: &Shell) -> ObjectId {
    shell.quietly("git rev-parse HEAD^{tree}").trim().parse().unwrap()
}

/// Has Git pack blobs of these sizes, each different.
fn pack_of_blobs(shell: &Shell, sizes: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut import = shell.command("rm -rf ~/blobs; git init -q --bare ~/blobs; git -C ~/blobs -c core.compression=1 fast-import --quiet --depth=0 --big-file-threshold=1m");
    let mut child = import.stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut input = std::io::BufWriter::new(child.stdin.take().unwrap());
    for (number, size) in sizes.enumerate() {
        write!(input, "blob\ndata {size}\n{number:08}").unwrap();
        input.write_all(&vec![0; size as usize - 8]).unwrap();
    }
    drop(input);
    assert!(child.wait().unwrap().success());
    std::fs::read(shell.quietly("ls ~/blobs/objects/pack/*.pack").trim()).unwrap()
}

#[test]
#[ignore = "cli/tests/real limits"]
fn the_objects_and_bytes_of_a_pack() {
    let shell = capped(&[]);
    shell.quietly("git config --global fastimport.unpackLimit 0");
    let send = |sizes: Vec<u64>| {
        propose(&shell, trunks_tree(&shell), &pack_of_blobs(&shell, sizes.into_iter()))
    };
    send(vec![8; PACK_OBJECTS_MAX as usize]).unwrap();
    assert!(
        send(vec![8; PACK_OBJECTS_MAX as usize + 1])
            .unwrap_err()
            .message
            .contains("1000000 objects")
    );
    let mut sizes = vec![OBJECT_BYTES_MAX; (PACK_BYTES_MAX / OBJECT_BYTES_MAX) as usize];
    send(sizes.clone()).unwrap();
    sizes[0] -= 7;
    sizes.push(8);
    assert!(send(sizes).unwrap_err().message.contains("2147483648 bytes in a change"));
}

#[test]
#[ignore = "cli/tests/real limits"]
fn the_files_of_a_change_and_the_paths_in_which_it_differs() {
    let shell = capped(&[]);
    let store = Store::open_read_only(&shell.path(".")).unwrap();
    let send = |tree| propose(&shell, tree, &lonca_scenarios::pack(&store, tree).unwrap());
    let file = Some(File { mode: Mode::Plain, id: store.write_blob(b"x\n").unwrap() });
    let with = |paths: &mut dyn Iterator<Item = String>| {
        store
            .write_tree(Some(trunks_tree(&shell)), paths.map(|it| (it.parse().unwrap(), file)))
            .unwrap()
            .0
    };
    let of_files = |count| with(&mut (0..count).map(|number| format!("d/{number}.txt")));
    send(of_files(CHANGE_FILES_MAX)).unwrap();
    assert!(send(of_files(CHANGE_FILES_MAX + 1)).unwrap_err().message.contains("100000 files"));

    // Each file with its folders is a hundred paths.
    let deep = || (0..10_000).map(|number| format!("{number}/{}file", "d/".repeat(98)));
    send(with(&mut deep())).unwrap();
    assert!(
        send(with(&mut deep().chain(["more".to_owned()])))
            .unwrap_err()
            .message
            .contains("a million paths")
    );
}

#[test]
#[ignore = "cli/tests/real limits"]
fn the_bytes_of_a_file() {
    let shell = capped(&["a"]);
    let propose = |name: &str, bytes| {
        format!("cd ~/a; truncate -s {bytes} {name}; lonca propose -i x --auto --wait")
    };
    shell.has_limit(OBJECT_BYTES_MAX, "plain is larger than 256 MiB", |bytes| {
        propose("plain", bytes)
    });
    shell.write("../a/.git/info/attributes", "*.bin filter=lfs\n");
    shell.has_limit(PACK_BYTES_MAX, "large.bin is larger than 2048 MiB", |bytes| {
        propose("large.bin", bytes)
    });
}

#[test]
#[ignore = "cli/tests/real limits"]
fn the_symbols_of_a_request_and_the_leases_of_a_family() {
    let shell = capped(&["a"]);
    let acquire = |file: &str, count| {
        format!(
            "cd ~/a; lonca lease acquire -i x $(seq -f {file}#%.0f {count}) >~/said || {{ exit=$?; cat ~/said; exit $exit; }}"
        )
    };
    shell.has_limit(NAMES_MAX, "50000 symbols", |count| acquire("a", count));
    shell.quietly(&acquire("b", NAMES_MAX as u64));
    let (exit, printed) = shell.try_run(&acquire("c", 1));
    assert!(exit == 1 && printed.contains("too_many_leases"), "{printed}");
    shell.audit();
}

#[test]
#[ignore = "cli/tests/real limits"]
fn what_is_searched_for_a_report() {
    let shell = capped(&["a"]);
    let tap = r#"echo 1..1; yes "$(printf %999s)" | head -c $(($(cat $1 2>/dev/null || echo 20) - 15)); printf "\nok 1 - t\n""#;
    shell.write("tap", tap);
    shell.quietly("git add .; git commit -qm Report; git push -q lonca; cd ~/a; lonca sync");
    shell.configure("checks.printed.run = 'sh tap printed'\nchecks.kept.run = 'sh tap kept >out.tap'\ntests.reports = ['out.tap']");
    // A check's output starts with its command.
    let printed = (128 << 20) - "$ sh tap printed\n".len();
    for (more, found) in [(0, vec!["kept", "printed"]), (9, vec![])] {
        let change = shell.propose(
            "a",
            &format!("echo {} >printed; echo {} >kept", printed + more, (256 << 20) + more),
        );
        shell.try_run(&format!("lonca change {change} --wait; lonca approve {change} --wait"));
        assert_eq!(Vec::from_iter(last_reports(&shell).into_keys()), found);
    }
}

#[test]
#[ignore = "cli/tests/real limits"]
fn the_largest_file_that_is_parsed_merges_within_a_parsers_memory() {
    let shell = capped(&[]);
    let functions =
        (0..41_500).map(|it| format!("function f{it}(a,b){{return a*0+b}}var v{it}={it};"));
    let bundle: String = functions.collect();
    assert!((2_000_000..2 << 20).contains(&bundle.len()), "{}", bundle.len());
    shell.write("a.js", &bundle);
    shell.quietly("git add .; git commit -qm Bundle; git push -q lonca");
    for (agent, number) in [("a", 1), ("b", 41_000)] {
        shell.quietly(&format!("lonca session start --agent {agent} --workspace ~/{agent}"));
        let edited = |factor| format!("f{number}(a,b){{return a*{factor}");
        shell.write(&format!("../{agent}/a.js"), bundle.replace(&edited(0), &edited(7)));
    }
    shell.quietly("for it in a b; do lonca -C ~/$it propose -i x --auto --wait || exit; done");
    assert_eq!(shell.trunk().matches("a*7").count(), 2);
}
