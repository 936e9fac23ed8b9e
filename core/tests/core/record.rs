//! The bytes of a record.

use lonca_core::*;

use crate::model::{Model, Move, signer};

fn last_record(moves: &[Move]) -> Record {
    Model::after(moves).history.pop().unwrap().1
}

fn a_lease() -> Record {
    let record = last_record(&[Move::Acquire(0, vec!["ç.rs#A.run".parse().unwrap()])]);
    Record::sign(Entry { prev: Hash::default(), ..record.entry().clone() }, &signer())
}

#[test]
fn the_spelling_is_pinned() {
    let entry = concat!(
        r#"{"actor":{"kind":"agent","name":"agent","session":"ses_0000000000000000"},"#,
        r#""decision":{"outcome":"allow","reasons":[]},"evidence":[],"facts":null,"format":1,"human":null,"#,
        r#""op":{"intent":"why: because","items":[{"kind":"edit","symbol":"ç.rs#A.run"}],"op":"lease.acquire","#,
        r#""set":"lse_0000000000000000","ttl_ms":600000,"until_landed":true},"#,
        r#""prev":"0000000000000000000000000000000000000000000000000000000000000000","#,
        r#""request":"4","seq":4,"time_ms":0}"#,
    );
    let hash = Hash::of(entry.as_bytes());
    let sig = hex::encode(signer().sign(format!("lonca-entry:{hash}").as_bytes()));
    assert_eq!(
        a_lease().spelling().line,
        format!(r#"{{"entry":{entry},"hash":"{hash}","sig":"{sig}"}}"#)
    );
}

#[test]
fn any_other_spelling_is_refused() {
    let record = a_lease();
    let (line, hash) = (&record.spelling().line, record.hash().to_string());
    for (from, to) in [
        (r#""seq":4"#, r#""seq": 4"#),
        (r#""seq":4"#, r#""seq":4.0"#),
        (r#""seq":4"#, r#""seq":5,"seq":4"#),
        (r#""seq":4"#, r#""seq":4,"smuggled":1"#),
        (r#""seq":4,"time_ms":0"#, r#""time_ms":0,"seq":4"#),
        (r#""facts":null,"#, ""),
        ("ç", "\\u00e7"),
        (&hash, &hash.to_uppercase()),
    ] {
        assert!(line.contains(from));
        assert!(Record::parse(&line.replace(from, to), |_| None).is_err(), "{to}");
    }
}

#[test]
fn an_unknown_format_is_refused_by_name() {
    let line = a_lease()
        .spelling()
        .line
        .replace(r#""format":1"#, r#""format":99"#)
        .replace("lease.acquire", "new");
    assert!(matches!(Record::parse(&line, |_| None), Err(RecordError::UnknownFormat(99))));
}

#[test]
fn large_facts_go_in_a_blob_that_the_hash_covers() {
    let mut entry =
        last_record(&[Move::Propose(0, "a.rs#A".parse().unwrap(), true)]).entry().clone();
    let Some(Facts::Proposal(facts)) = &mut entry.facts else { panic!() };
    facts.delta.adds = (0..2000).map(|number| format!("a.rs#f{number}").parse().unwrap()).collect();
    let record = Record::sign(entry, &signer());
    let Spelling { line, facts } = record.spelling().clone();
    let facts = facts.unwrap();

    assert!(line.len() < 2000);
    assert_eq!(Record::parse(&line, |_| Some(facts.clone())).unwrap(), record);
    assert!(matches!(Record::parse(&line, |_| None), Err(RecordError::FactsMissing(_))));
    let edited = Record::parse(&line, |_| Some(facts.replace("f1999", "g1999")));
    assert!(matches!(edited, Err(RecordError::WrongHash { .. })));
}

#[test]
fn a_number_that_json_cannot_carry_never_reaches_an_entry() {
    assert!(serde_json::from_str::<Millis>("9007199254740991").is_ok());
    assert!(serde_json::from_str::<Millis>("9007199254740992").is_err());
}
