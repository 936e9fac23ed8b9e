//! An outcome on its way from a runner: signed there, and verified here.

use std::sync::Arc;

use git2::{ObjectType, Oid};
use lonca_core::{Evidence, Hash, Name, ObjectId, SignedRun, State};
use lonca_store::{object_id, parse_report, spell_report};

use super::{CheckResults, CheckRun, Outcome};
use crate::base::{Error, ErrorKind, HumanSigner};
use crate::protocol::{Bytes, Job, SentRun, SignedOutcome};

impl Outcome {
    pub(crate) fn sign(self, repo: Hash, key: &dyn HumanSigner) -> Result<SignedOutcome, Error> {
        let sign = |run: CheckRun| {
            let evidence = Evidence { output: blob_id(&run.output)?, ..run.evidence };
            let report = run.report.as_deref().map(spell_report);
            let message = SignedRun::message(repo, &evidence, report_id(report.as_deref())?);
            let sig = key.sign(message.as_bytes())?;
            Ok(SentRun { evidence, output: Bytes(run.output), report, sig })
        };
        Ok(SignedOutcome {
            runs: self.results.0.into_iter().map(sign).collect::<Result<_, Error>>()?,
            files: self.files.into_iter().map(|(path, bytes)| (path, Bytes(bytes))).collect(),
            was_warm: self.was_warm,
        })
    }

    /// Refuses what the rules would, since their denial would fall on the change.
    pub(crate) fn verify(
        sent: SignedOutcome,
        (runner, job): (&Name, &Job),
        state: &State,
    ) -> Result<Self, Error> {
        let verify = |SentRun { evidence, output: Bytes(output), report, sig }| {
            let report = report.map(|text| Arc::new(parse_report(text.as_bytes())));
            let evidence = Evidence { output: blob_id(&output)?, ..evidence };
            let blob = report_id(report.as_deref().map(spell_report).as_deref())?;
            let signed = SignedRun::new(runner.clone(), evidence.clone(), blob, sig);
            let command = (evidence.check, evidence.command.clone());
            if !signed.verifies(state)
                || evidence.tree != job.tree
                || !job.checks.contains(&command)
            {
                return Err(refused("a run that it has not signed, or was not asked for"));
            }
            let run = CheckRun::new(evidence, output, report, state.quarantine());
            Ok(CheckRun { signed: Some(signed), ..run })
        };
        let results = CheckResults(sent.runs.into_iter().map(verify).collect::<Result<_, _>>()?);
        if results.passed() && job.checks.iter().any(|(check, _)| results.last(*check).is_none()) {
            return Err(refused("no run of one of the checks"));
        }
        let files = sent.files.into_iter().map(|(path, bytes)| (path, bytes.0)).collect();
        Ok(Self { results, files, was_warm: sent.was_warm })
    }
}

fn refused(what: &str) -> Error {
    ErrorKind::Invalid.error(format!("the runner has sent {what}"))
}

fn report_id(report: Option<&str>) -> Result<Option<ObjectId>, Error> {
    report.map(|text| blob_id(text.as_bytes())).transpose()
}

fn blob_id(bytes: &[u8]) -> Result<ObjectId, Error> {
    Ok(object_id(Oid::hash_object(ObjectType::Blob, bytes)?))
}
