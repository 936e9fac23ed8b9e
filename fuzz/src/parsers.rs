//! The parsers of records, the protocol, hooks, policies and scenarios. An input's first byte
//! chooses one. None may panic, and the two implementations of the format must accept the same.

use std::sync::LazyLock;

use lonca::tool_call::{self, Reader, ToolCall};
use lonca_core::policy::{Config, PolicyFiles, Profile};
use lonca_core::{
    Actor, Challenge, DaemonSigner, Decision, Entry, Format, Genesis, Hash, HumanSignature, Line,
    Millis, Name, Op, Outcome, Policy, Record, Token,
};
use lonca_daemon::{HumanSigner, KeyFile};
use lonca_scenarios::Scenario;
use lonca_spec::{Disagreement, Replay};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{project_files, protocol, text};

const OPEN_POLICY: &str = "permit(principal, action, resource);";
/// The default's globs take longer to compile than all the rest of a run.
const QUICK_CONFIG: &str = "paths.critical = []";

/// What an input is read as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Parser {
    /// A line of the log.
    Record,
    /// An entry, which is then signed. No mutation of a whole record gets past its hash.
    Entry,
    /// A message to the daemon.
    Message,
    /// A pack that comes with a proposal.
    Pack,
    /// A harness's event.
    Hook,
    /// `lonca.toml`.
    Config,
    /// `policy.cedar`.
    Rules,
    /// A scenario.
    Scenario,
}

/// Returns the parser, if it accepted the input.
pub fn run(bytes: &[u8]) -> Option<Parser> {
    let (choice, bytes) = bytes.split_first()?;
    let parser = Parser::VARIANTS[usize::from(*choice) % Parser::VARIANTS.len()];
    let is_accepted = match parser {
        Parser::Record => record(&text(bytes)),
        Parser::Entry => entry(bytes),
        Parser::Message => protocol::message(bytes),
        Parser::Pack => protocol::pack(bytes),
        Parser::Hook => hook(&text(bytes)),
        Parser::Config => policy(&text(bytes), OPEN_POLICY),
        Parser::Rules => policy(QUICK_CONFIG, &text(bytes)),
        Parser::Scenario => Scenario::parse(&text(bytes)).is_ok(),
    };
    is_accepted.then_some(parser)
}

/// Real inputs of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    let mut add = |parser, bytes: &[u8]| seeds.push([&[parser as u8], bytes].concat());
    let mut ops = std::collections::BTreeSet::new();
    for (_, source) in project_files("scenarios/corpus") {
        add(Parser::Scenario, source.as_bytes());
        let scenario = Scenario::parse(&source).unwrap();
        scenario.config.iter().for_each(|it| add(Parser::Config, it.as_bytes()));
        scenario.policy.iter().for_each(|it| add(Parser::Rules, it.as_bytes()));
        if scenario.steps.iter().filter(|step| ops.insert(step.act.to_string())).count() == 0 {
            continue;
        }
        let mut world = scenario.set_up().unwrap();
        scenario.steps.iter().for_each(|step| drop(world.perform(step)));
        for record in world.records().unwrap() {
            let entry = record.entry();
            if ops.insert(format!("{} {}", entry.op.name(), entry.decision.outcome)) {
                add(Parser::Record, record.spelling().line.as_bytes());
                add(Parser::Entry, json!(entry).to_string().as_bytes());
                add(Parser::Message, protocol::submission(&entry.op).as_bytes());
            }
        }
    }
    for (_, events) in project_files("cli/tests/cli/payloads") {
        events.lines().for_each(|event| add(Parser::Hook, event.as_bytes()));
    }
    let PolicyFiles { config, policy } = Profile::Hardened.files();
    let settings = config.lines().filter(|line| !line.trim().starts_with('#'));
    add(Parser::Config, settings.collect::<Vec<_>>().join("\n").as_bytes());
    add(Parser::Rules, policy.as_bytes());
    protocol::calls().for_each(|call| add(Parser::Message, call.as_bytes()));
    add(Parser::Pack, &protocol::honest_pack());
    seeds
}

/// A record has one spelling.
fn record(line: &str) -> bool {
    Record::parse(line, |_| None).map(|it| assert_eq!(it.spelling().line, line)).is_ok()
}

/// Whatever the daemon could write, both implementations can read.
fn entry(bytes: &[u8]) -> bool {
    let Ok(entry) = serde_json::from_slice::<Entry>(bytes) else { return false };
    let signed = Record::sign(entry, &DaemonSigner::from_seed(&[1; 32]));
    if signed.entry().format < signed.entry().since() {
        let second = Replay::default().step(&json!(signed.entry()), &signed.hash().to_string());
        assert!(matches!(second, Err(Disagreement::Unreadable(_))), "{second:?}");
        assert!(
            Record::parse(&signed.spelling().line, |_| signed.spelling().facts.clone()).is_err()
        );
        return false;
    }
    let read = Record::parse(&signed.spelling().line, |_| signed.spelling().facts.clone()).unwrap();
    assert_eq!(read.entry(), signed.entry());
    let second = Replay::default().step(&json!(read.entry()), &read.hash().to_string());
    // The first implementation leaves it to the auditor to refuse the facts of another engine.
    let engine = lonca_store::engine_of(read.entry().format).number();
    let is_readable = read.entry().facts.as_ref().is_none_or(|facts| facts.engine() == engine);
    assert_eq!(matches!(second, Err(Disagreement::Unreadable(_))), !is_readable, "{second:?}");
    is_readable
}

fn hook(event: &str) -> bool {
    static CONFIG: LazyLock<Config> = LazyLock::new(|| {
        let config = "taint.paths = ['vendor/']".to_owned();
        PolicyFiles { config, policy: String::new() }.config().unwrap()
    });
    let Ok(value) = serde_json::from_str::<Value>(event) else { return false };
    let readers: [Reader; 5] = [
        tool_call::claude::read,
        tool_call::codex::read,
        tool_call::copilot::read,
        tool_call::gemini::read,
        tool_call::opencode::read,
    ];
    for read in readers {
        let input = value.get("tool_input").unwrap_or(&Value::Null);
        let call = read(
            &tool_call::with_server_apart(&tool_call::text(&value, "tool_name"), &[]),
            input,
            &value,
        );
        let source = call.source(&CONFIG, |path| path.parse().ok(), false);
        // Nothing is trusted here, so whatever comes from outside must taint.
        assert!(source.is_some() || !matches!(call, ToolCall::Outside(_)));
        source.inspect(|it| assert!(Line::flatten(it).as_str().parse::<Line>().is_ok()));
        if let ToolCall::Edit(edits) = call {
            for file in ["", "fn f() {}\r\n// é\r\n", event] {
                edits.iter().for_each(|(_, edit)| drop(edit.applied(file)));
            }
        }
    }
    true
}

/// The second implementation allows a log to start with these files only if the first parses them.
fn policy(config: &str, policy: &str) -> bool {
    [Format::V1, Format::V2].map(|format| policy_in(format, config, policy)).contains(&true)
}

fn policy_in(format: Format, config: &str, policy: &str) -> bool {
    let files = PolicyFiles { config: config.to_owned(), policy: policy.to_owned() };
    let first = Policy::parse_as(&files, format);
    let (key, name) = (KeyFile::from_seed(&[1; 32]), "ayse".parse::<Name>().unwrap());
    let op = Op::RepoInit(Genesis {
        name: name.clone(),
        branch: Line::flatten("main"),
        trunk: Default::default(),
        daemon_key: Default::default(),
        human_key: key.public().unwrap(),
        files,
    });
    let (nonce, time_ms) = (Token::from_bytes([0; 16]), Millis::default());
    let challenge = Challenge { repo: Hash::default(), nonce: nonce.clone(), time_ms };
    let sig = key.sign(challenge.message(&name, &op).as_bytes()).unwrap();
    let entry = Entry {
        format,
        seq: Default::default(),
        prev: Hash::default(),
        time_ms,
        request: None,
        actor: Actor::Human { name },
        op,
        evidence: Vec::new(),
        facts: None,
        decision: Decision { outcome: Outcome::Allow, reasons: Vec::new() },
        human: Some(HumanSignature { nonce, time_ms, sig }),
    };
    let second = Replay::default().step(&json!(entry), &Hash::default().to_string());
    let first = first.map(drop).map_err(|problem| problem.to_string());
    assert_eq!(first.is_ok(), second.is_ok(), "{first:?}, but {second:?}");
    first.is_ok()
}
