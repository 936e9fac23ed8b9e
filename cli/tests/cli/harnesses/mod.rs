//! The real harnesses. `cli/tests/real harnesses` installs them, and runs these with nothing but
//! loopback, one at a time, since the makers' stand-in needs port 443.

/// A module of tests, one for each harness named, that call the function `$test`.
macro_rules! for_each_harness {
    ($test:ident: $($harness:ident)+) => {
        mod $test {
            $(
                #[test]
                #[ignore = "needs the real program"]
                fn $harness() {
                    super::$test(stringify!($harness));
                }
            )+
        }
    };
}

mod click;
mod companies;
mod headless;
mod installers;
mod set_up;
mod sign_in;
mod start;
mod terminal;
mod tools;
mod work;

use serde_json::{Value, json};

use crate::makers::Makers;
use crate::model::{Step, step};
use crate::shell::Shell;
use terminal::Terminal;

/// A user with a project under the gate, who has started each harness once and answered it.
struct User {
    shell: Shell,
    makers: Makers,
}

impl User {
    fn new() -> Self {
        Self::of(Shell::with_agents("cooperative", &[]))
    }

    fn of(mut shell: Shell) -> Self {
        let makers = Makers::start(443);
        makers.introduce(&mut shell);
        shell.env.push(("LANG".to_owned(), "C.UTF-8".into()));
        Self { shell, makers }
    }

    fn signed_in(harness: &str) -> Self {
        let user = Self::new();
        user.sign_in(harness);
        user
    }

    fn sign_in(&self, harness: &str) {
        match harness {
            "copilot" => {
                let user = json!({ "host": "https://github.com", "login": "ayse" });
                let tokens = json!({ "https://github.com:ayse": "gho_madeup" });
                let state = json!({ "loggedInUsers": [user], "lastLoggedInUser": user, "copilotTokens": tokens });
                self.shell.write(
                    "../.copilot/config.json",
                    format!("// Managed automatically.\n{state}"),
                );
            }
            "gemini" => {
                self.write_json(
                    ".gemini/settings.json",
                    json!({ "security": { "auth": { "selectedType": "gemini-api-key" } } }),
                );
                self.shell.write(
                    "../.gemini/.env",
                    "GEMINI_API_KEY=made-up\nGEMINI_MODEL=gemini-2.5-flash\n",
                );
            }
            _ => self.makers.sign_in(&self.shell, harness, 3600),
        }
        if harness == "claude" {
            let account = json!({ "accountUuid": "a", "organizationUuid": "o", "emailAddress": "ayse@example.com" });
            self.write_json(".claude.json", json!({ "hasCompletedOnboarding": true, "theme": "light", "oauthAccount": account }));
        }
    }

    /// Writes a file of the user's home.
    fn write_json(&self, path: &str, content: Value) {
        self.shell.write(&format!("../{path}"), content.to_string());
    }

    fn home(&self) -> String {
        self.shell.quietly("printf %s ~")
    }

    /// Types `lonca run` on a terminal, with the workspace `~/NAME` and a task that the model
    /// answers with `steps`.
    fn run(&self, name: &str, command: &str, steps: Vec<Step>) -> Terminal<'_> {
        let task = format!("Do the task named {name}");
        self.makers.state().scripts.insert(task.clone(), steps);
        Terminal::start(
            self,
            name,
            &format!("lonca run --task '{task}' --workspace ~/{name} {command}"),
        )
    }

    /// The sources that have tainted any session.
    fn taints(&self) -> Vec<String> {
        let sessions = self.shell.json("lonca session list");
        sessions
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| Some(it["tainted_by"].as_str()?.to_owned()))
            .collect()
    }

    #[track_caller]
    fn assert_untainted(&self) {
        assert_eq!(self.taints(), [""; 0]);
    }
}

/// How each harness's default model makes the usual calls. Codex's writes a script for each.
struct Calls<'a>(&'a str);

impl Calls<'_> {
    /// Replaces one whole line.
    fn edit(&self, file: &str, old: &str, new: &str) -> Vec<Step> {
        let patch =
            format!("*** Begin Patch\n*** Update File: {file}\n@@\n-{old}\n+{new}\n*** End Patch");
        let edit = json!({ "file_path": file, "old_string": old, "new_string": new });
        match self.0 {
            "claude" => vec![step("Read", json!({ "file_path": file })), step("Edit", edit)],
            "codex" => vec![Self::script("apply_patch", json!(patch))],
            "copilot" => {
                vec![step("edit", json!({ "path": file, "old_str": old, "new_str": new }))]
            }
            "gemini" => vec![step(
                "replace",
                json!({ "file_path": file, "old_string": old, "new_string": new, "instruction": "Edit" }),
            )],
            _ => vec![step("apply_patch", json!({ "patchText": patch }))],
        }
    }

    fn shell(&self, command: &str) -> Step {
        let input = json!({ "command": command, "description": "Run" });
        match self.0 {
            "claude" => step("Bash", input),
            "codex" => Self::script("exec_command", json!({ "cmd": command })),
            "gemini" => step("run_shell_command", input),
            _ => step("bash", input),
        }
    }

    fn mcp(&self, server: &str, tool: &str, input: Value) -> Step {
        match self.0 {
            "claude" => step(&format!("mcp__{server}__{tool}"), input),
            "codex" => Self::script(&format!("mcp__{server}__{tool}"), input),
            "copilot" => step(&format!("{server}-{tool}"), input),
            "gemini" => step(&format!("mcp_{server}_{tool}"), input),
            _ => step(&format!("{server}_{tool}"), input),
        }
    }

    fn propose(&self) -> Step {
        self.mcp("lonca", "propose", json!({ "intent": "Do the task" }))
    }

    fn script(tool: &str, input: Value) -> Step {
        step("exec", json!(format!("text(await tools.{tool}({input}))")))
    }

    /// The command that starts it so that it does not ask before it runs a tool.
    fn unasking(&self) -> String {
        let flags = match self.0 {
            "claude" => "--permission-mode=acceptEdits --allowedTools=Bash,WebFetch,mcp__tracker",
            "copilot" => "--allow-all",
            "gemini" => "--approval-mode=yolo",
            _ => "",
        };
        format!("{} {flags}", self.0)
    }
}
