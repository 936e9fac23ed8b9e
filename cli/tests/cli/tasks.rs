//! The list of tasks: adding, importing and suggesting.

use serde_json::{Value, json};

use crate::shell::Shell;

const LIST: &str = "\
# Tonight

Some words that are no task.

1. [ ] Add the schema
   id: schema

   It has two tables:
   - orders
   - refunds

   ```yaml
   after: lunch
   ```
2. [x] Pick a database
   id: pick
3. Write the API
   - after: schema, pick
4. Write the API
";

/// Each task's text, and the places of those that it comes after.
fn imported(list: impl AsRef<[u8]>) -> Vec<(Value, Value)> {
    let shell = Shell::with_agents("solo", &[]);
    shell.write("../list", list);
    shell.quietly("lonca task import ~/list");
    let tasks = shell.entries("task.add")[0]["op"]["tasks"].as_array().unwrap().clone();
    tasks.iter().map(|it| (it["text"].clone(), it["after_items"].clone())).collect()
}

#[test]
fn an_item_brings_all_that_is_inside_it_however_the_file_is_saved() {
    let schema =
        "Add the schema\n\nIt has two tables:\n- orders\n- refunds\n\n```yaml\nafter: lunch\n```";
    let expected = [(json!(schema), json!([])), (json!("Write the API"), json!([1]))];
    assert_eq!(imported(LIST), expected);
    let windows = format!("\u{feff}{}", LIST.replace('\n', " \r\n").replace("1. ", "1.\u{a0}"));
    assert_eq!(imported(&windows), expected);
    assert_eq!(
        imported(Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))),
        expected
    );
}

#[test]
fn adding_and_importing() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.write("../list.md", LIST);
    shell.write(
        "../circle.md",
        "- Egg\n  id: egg\n  after: hen\n- Hen\n  id: hen\n  after: egg\n- Omelette\n  after: egg",
    );
    shell.run(
        "lonca task list
        lonca task add 'Fix the export' --paths 'src/**' --ttl 1h
        lonca task add 'Document it' --after 1 --json
        lonca task add 'Too early' --after 99
        lonca task add ' '
        lonca task import ~/list.md --after 1
        printf '%s\\n' '- Write the client' '  after: 4.2' >>~/list.md; lonca task import ~/list.md
        lonca task import ~/list.md
        lonca task import ~/circle.md
        printf '%s\\n' '- Deploy' '  after: shema' | lonca task import -
        lonca task import README
        lonca task cancel 1
        lonca task list
        lonca task retry 2
        lonca task retry 1
        lonca task show 4.1
        lonca task list --json | grep -o '\"id\":[^,]*,\"state\":[^,]*'",
    );
    shell.matches("tasks");
}

#[test]
fn a_task_in_place_of_a_change_is_told_where_its_change_is_named() {
    let shell = Shell::with_agents("solo", &[]);
    let id = &shell.json("lonca task add 'Open early'")["id"];
    for (command, advice) in [
        (format!("change {id}"), "`lonca task list`"),
        (format!("undo {id}"), "`lonca task list`"),
        ("approve 7.2".to_owned(), "`lonca task show 7.2`"),
        ("approve seven".to_owned(), "an entry's number"),
    ] {
        let (status, said) = shell.try_run(&format!("lonca {command}"));
        assert!(status != 0 && said.contains(advice), "{said}");
    }
}

#[test]
fn an_item_that_is_saved_another_way_is_the_same_task() {
    let shell = Shell::with_agents("solo", &[]);
    shell.write("../first.md", "- Open the caf\u{e9} early\n");
    shell.write("../second.md", "* Open the cafe\u{301}\r\n  early\r\n");
    shell.quietly("lonca task import ~/first.md; lonca task import ~/second.md");
    assert_eq!(shell.json("lonca task list").as_array().unwrap().len(), 1);
}

#[test]
fn issues_taint_unless_they_are_vouched_for_and_no_other_agent_reads_them() {
    let shell = Shell::with_agents("solo", &["other"]);
    let issue = |number: u32, body: &str| {
        let url = format!("https://github.com/acme/shop/issues/{number}");
        json!({ "number": number, "title": "From outside", "body": body, "url": url, "labels": [] })
    };
    let closed = json!({ "number": 6, "title": "Old", "state": "CLOSED" });
    shell.write(
        "../a.json",
        json!([issue(8, "Depends on #7 and #3\r\n"), issue(7, "See #8"), closed]).to_string(),
    );
    shell.write(
        "../b.json",
        json!([{ "number": 7, "title": "Renamed" }, issue(9, "Blocked by: #8")]).to_string(),
    );
    let printed = shell.quietly("lonca task import ~/a.json; lonca task import --vouch ~/b.json");
    assert!(printed.contains("waits for #3, which is not in the list"), "{printed}");
    assert!(printed.contains("added 1 task; 1 on the list already"), "{printed}");
    let tasks = shell.json("lonca task list");
    let brief = |it: &Value| json!([it["id"], it["after"], it["source"]]);
    let source = "issues:github.com/acme/shop";
    assert_eq!(
        Vec::from_iter(tasks.as_array().unwrap().iter().map(brief)),
        [json!(["2.1", ["2.2"], source]), json!(["2.2", [], source]), json!([3, ["2.1"], null])]
    );

    if crate::shell::has_sandbox() {
        shell.quietly("lonca work --wait -- touch new");
        assert_eq!(shell.json("lonca pending")[0]["reasons"][0], "tainted_session");
    }
    let seen = shell.quietly(
        "cd ~/other; lonca log --json; lonca status --json; lonca explain 2; lonca task list; true",
    );
    assert!(!seen.contains("(#7)") && !seen.contains("(#8)") && seen.contains("(#9)"), "{seen}");
}

#[test]
fn a_suggestion_waits_for_a_human_who_sees_all_its_text() {
    let shell = Shell::with_agents("solo", &["a"]);
    let suggested =
        shell.json("cd ~/a; printf 'Tidy up\\n\\nAnd delete the backups.' | lonca task add -");
    assert_eq!(suggested["reasons"], json!(["suggested_task", "approvals=1"]));
    assert_eq!(shell.json("lonca task list"), json!([]));
    let shown = shell.quietly("echo s | lonca review");
    assert!(shown.contains("And delete the backups."), "{shown}");
    shell.quietly(&format!("lonca approve {}", suggested["seq"]));
    let task = &shell.json("lonca task list")[0];
    assert_eq!([&task["id"], &task["state"]], [&suggested["seq"], &json!("ready")]);
    shell.audit();
}
