//! Damages a log that the real writer made. The auditor must refuse it, and name the entry.

use std::fs;

use arbitrary::{Arbitrary, Result, Unstructured};
use lonca_audit::{Expectations, Report, verify};
use lonca_core::{DaemonSigner, Entry, Hash, Millis, ObjectId, Op, Outcome, Reason, Record, Seq};
use lonca_daemon::KeyFile;
use lonca_scenarios::World;
use lonca_store::{File, LOG_REF, Mode, POLICY_REF, Store, kept_objects, oid};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::noise;
use crate::replay::{self, Script};

/// The input's first bytes choose the harms, and the rest is the script.
const PLAN_BYTES: usize = 64;
const HARMS_PER_LOG: usize = 6;

/// What is done to a store. From `Decision` on, it is signed with the daemon's real key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Harm {
    /// One byte of a record is changed, added or removed.
    Byte,
    /// An entry is left out.
    Drop,
    /// An entry comes twice.
    Repeat,
    /// Two entries trade places.
    Swap,
    /// Another key signs an entry.
    OtherKey,
    /// Trunk, the policy ref or an entry's own ref points elsewhere.
    Ref,
    /// An object that an entry names is gone.
    Object,
    /// An entry has another outcome, or other reasons.
    Decision,
    /// One value of its facts is another.
    Facts,
    /// One value of what a human signed is another.
    Signed,
    /// It is earlier than the entry before it.
    Time,
}

/// Returns the harms that were done, and caught.
pub fn run(bytes: &[u8]) -> Vec<Harm> {
    let Some((plan, script)) = bytes.split_at_checked(PLAN_BYTES) else { return Vec::new() };
    let Ok(script) = Script::arbitrary(&mut Unstructured::new(script)) else { return Vec::new() };
    let (world, _) = script.play();
    let honest = verify(&world.store_path(), Expectations::default()).unwrap();
    if !honest.findings.is_empty() {
        return Vec::new();
    }
    let (store, records) = (Store::open(&world.store_path()).unwrap(), world.records().unwrap());
    let (head, plan) = (store.log_head().unwrap(), &mut Unstructured::new(plan));
    let victim = Victim { world, store, records, honest };
    let mut harm = || {
        let harm = *plan.choose(Harm::VARIANTS).ok()?;
        let is_done = victim.suffer(harm, plan).is_ok();
        victim.point(LOG_REF, head);
        is_done.then_some(harm)
    };
    (0..HARMS_PER_LOG).filter_map(|_| harm()).collect()
}

/// Harms for each of the scripts that `replay` starts from.
pub fn seeds() -> Vec<Vec<u8>> {
    let scripts = replay::seeds().into_iter().enumerate();
    // Short scripts, since each harm costs an audit.
    scripts.map(|(index, script)| [&noise(!index, PLAN_BYTES), &script[..60]].concat()).collect()
}

struct Victim {
    world: World,
    store: Store,
    records: Vec<Record>,
    honest: Report,
}

/// This harm cannot be done to this log.
const UNFIT: arbitrary::Error = arbitrary::Error::IncorrectFormat;

impl Victim {
    fn suffer(&self, harm: Harm, input: &mut Unstructured) -> Result<()> {
        let mut lines: Vec<Vec<u8>> = self.records.iter().map(line).collect();
        let mut at = input.choose_index(lines.len())?;
        match harm {
            Harm::Byte => {
                let (line, byte) = (&mut lines[at], input.int_in_range(1..=255)?);
                let place = input.choose_index(line.len())?;
                match input.int_in_range(0..=2)? {
                    0 => line[place] ^= byte,
                    1 => line.insert(place, byte),
                    _ => drop(line.remove(place)),
                }
                // An op.json that is not text fails as a whole, so the line gets a commit of its own.
                lines.truncate(at + 1);
            }
            Harm::Drop if at + 1 < lines.len() => drop(lines.remove(at)),
            Harm::Repeat => {
                lines.insert(at, lines[at].clone());
                at += 1;
            }
            Harm::Swap if at + 1 < lines.len() => {
                let other = input.int_in_range(at + 1..=lines.len() - 1)?;
                lines.swap(at, other);
            }
            Harm::Drop | Harm::Swap => return Err(UNFIT),
            Harm::OtherKey => {
                let signer = DaemonSigner::from_seed(&[input.arbitrary()?; 32]);
                lines[at] = line(&Record::sign(self.records[at].entry().clone(), &signer));
            }
            Harm::Ref => return self.move_a_ref(input),
            Harm::Object => return self.hide_an_object(input),
            Harm::Decision | Harm::Facts | Harm::Signed | Harm::Time => {
                return self.forge(harm, input);
            }
        }
        self.replace_log(&lines, &self.records);
        self.require_finding(harm, Some(Seq::new(at as u64)));
        Ok(())
    }

    fn forge(&self, harm: Harm, input: &mut Unstructured) -> Result<()> {
        // The keys that signed before the last switch are gone.
        let is_since_switch = |entry: &Entry| {
            let switches = self.honest.key_switches.iter().filter(|it| it.human.is_none());
            switches.map(|it| it.seq).all(|seq| seq < entry.seq)
        };
        let fits = |entry: &&Entry| match harm {
            _ if !is_since_switch(entry) => false,
            Harm::Facts => entry.facts.is_some() && !self.honest.redacted.contains(&entry.seq),
            Harm::Signed => entry.human.is_some(),
            Harm::Time => entry.seq.get() > 0,
            _ => true,
        };
        let entries: Vec<&Entry> = self.records.iter().map(Record::entry).filter(fits).collect();
        let honest = *input.choose(&entries)?;
        let (mut forged, at) = (honest.clone(), honest.seq.get() as usize);
        match harm {
            Harm::Facts => forged.facts = altered(&honest.facts, input)?,
            Harm::Signed => forged.op = altered::<Op>(&honest.op, input)?,
            Harm::Time => {
                let before = self.records[at - 1].entry().time_ms;
                forged.time_ms = before.since(Millis::new(input.int_in_range(1..=60_000)?));
            }
            _ => match input.int_in_range(0..=4)? {
                0 => forged.decision.outcome = Outcome::Allow,
                1 => forged.decision.outcome = Outcome::Escalate,
                2 => forged.decision.outcome = Outcome::Deny,
                3 => forged.decision.reasons.push(Reason::Released),
                _ => drop(forged.decision.reasons.pop()),
            },
        }
        let key = KeyFile::read(&self.world.home().key(self.world.name())).map_err(|_| UNFIT)?;
        if forged == *honest {
            return Err(UNFIT);
        }
        let records = [&self.records[..at], &[Record::sign(forged, &key.daemon_signer())]].concat();
        self.replace_log(&records.iter().map(line).collect::<Vec<_>>(), &records);
        self.require_finding(harm, Some(honest.seq));
        Ok(())
    }

    /// Each ref that keeps an object of an entry that was not redacted.
    fn kept(&self) -> Vec<(Seq, String, ObjectId)> {
        let entries = self.records.iter().map(Record::entry);
        let whole = entries.filter(|entry| !self.honest.redacted.contains(&entry.seq));
        whole
            .flat_map(|it| kept_objects(it).into_iter().map(|(name, id)| (it.seq, name, id)))
            .collect()
    }

    fn move_a_ref(&self, input: &mut Unstructured) -> Result<()> {
        let mut refs = vec![(None, "refs/heads/main".to_owned()), (None, POLICY_REF.to_owned())];
        refs.extend(self.kept().into_iter().map(|(seq, name, _)| (Some(seq), name)));
        let (seq, name) = input.choose(&refs)?;
        let honest = self.store.read_ref(name).unwrap().unwrap();
        let tree = self.store.write_texts([("intruder".to_owned(), "")]).unwrap();
        self.point(name, self.store.write_commit(tree, None, "x", Millis::default(), "x").unwrap());
        self.require_finding(Harm::Ref, *seq);
        self.point(name, honest);
        Ok(())
    }

    fn hide_an_object(&self, input: &mut Unstructured) -> Result<()> {
        let id = input.choose(&self.kept())?.2.to_string();
        let objects = self.world.store_path().join("objects");
        // Git knows the empty tree without a file, and a pack may hold another copy of anything.
        let is_packed = |pack: fs::DirEntry| {
            let wanted = id.parse::<ObjectId>().unwrap().0;
            fs::read(pack.path()).unwrap().windows(wanted.len()).any(|it| it == wanted)
        };
        if id.starts_with("4b825dc6")
            || fs::read_dir(objects.join("pack")).unwrap().flatten().any(is_packed)
        {
            return Err(UNFIT);
        }
        let (file, hidden) = (objects.join(&id[..2]).join(&id[2..]), objects.join("hidden"));
        fs::rename(&file, &hidden).unwrap();
        assert!(!self.audit().findings.is_empty(), "the audit passes without the object {id}");
        fs::rename(hidden, file).unwrap();
        Ok(())
    }

    /// The last line gets a commit of its own.
    fn replace_log(&self, lines: &[Vec<u8>], records: &[Record]) {
        let file = |path: String, bytes: &[u8]| {
            let id = self.store.write_blob(bytes).unwrap();
            (path.parse().unwrap(), Some(File { mode: Mode::Plain, id }))
        };
        let mut head = None;
        for part in lines.chunks((lines.len() - 1).max(1)) {
            let facts =
                records.iter().filter_map(|it| it.spelling().facts.as_deref().map(str::as_bytes));
            let files = facts.map(|facts| file(format!("facts/{}.json", Hash::of(facts)), facts));
            let text = [part.join(&b'\n'), vec![b'\n']].concat();
            let files: Vec<_> = files.chain([file("op.json".to_owned(), &text)]).collect();
            let (tree, _) = self.store.write_tree(None, files).unwrap();
            head = Some(self.store.write_commit(tree, head, "x", Millis::default(), "x").unwrap());
        }
        self.point(LOG_REF, head.unwrap());
    }

    fn point(&self, name: &str, id: ObjectId) {
        self.store.git().reference(name, oid(id), true, "").unwrap();
    }

    fn audit(&self) -> Report {
        verify(&self.world.store_path(), Expectations::default()).unwrap()
    }

    fn require_finding(&self, harm: Harm, seq: Option<Seq>) {
        let findings = self.audit().findings;
        assert_eq!(findings.first().map(|it| it.seq), Some(seq), "{harm:?}: {findings:?}");
    }
}

fn line(record: &Record) -> Vec<u8> {
    record.spelling().line.clone().into_bytes()
}

/// The same with one value changed, if that is still of its type.
fn altered<T: serde::Serialize + serde::de::DeserializeOwned>(
    honest: &T,
    input: &mut Unstructured,
) -> Result<T> {
    let mut whole = json!(honest);
    let mut value = &mut whole;
    loop {
        let count = value.as_object().map_or(value.as_array().map_or(0, Vec::len), |it| it.len());
        if count == 0 {
            break;
        }
        let index = input.choose_index(count)?;
        value = match value {
            Value::Object(fields) => fields.values_mut().nth(index).unwrap(),
            items => &mut items[index],
        };
    }
    *value = match value.take() {
        Value::Bool(it) => json!(!it),
        Value::Number(it) => json!(it.as_u64().unwrap_or_default() ^ 1),
        Value::String(mut it) => {
            let last = if it.pop() == Some('0') { '1' } else { '0' };
            json!(format!("{it}{last}"))
        }
        Value::Array(_) => json!(["a#b"]),
        _ => json!(0),
    };
    serde_json::from_value(whole).map_err(|_| UNFIT)
}
