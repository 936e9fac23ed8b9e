//! The log as Git objects: a chain of commits, each with one or more records in `op.json`.

use std::path::Path;

use lonca_core::{Hash, Millis, ObjectId, Record, RepoPath, Seq};

use crate::{File, LOG_REF, Mode, Store, StoreError, object_id, oid};

const RECORDS_FILE: &str = "op.json";

fn facts_file(hash: Hash) -> String {
    format!("facts/{hash}.json")
}

impl Store {
    /// The log's last commit.
    pub fn log_head(&self) -> Result<ObjectId, StoreError> {
        self.read_ref(LOG_REF)?.ok_or(StoreError::NoLog)
    }

    /// The log's commits from `head` back to the first.
    pub fn log_commits(
        &self,
        head: ObjectId,
    ) -> impl Iterator<Item = Result<ObjectId, StoreError>> {
        let parent_of = |id: ObjectId| {
            let commit = self.repo.find_commit(oid(id))?;
            if commit.parent_count() > 1 {
                return Err(StoreError::MalformedLog(commit.id(), "has more than one parent"));
            }
            Ok(commit.parent_ids().next().map(object_id))
        };
        std::iter::successors(Some(Ok(head)), move |commit| {
            parent_of(*commit.as_ref().ok()?).transpose()
        })
    }

    /// The records of one commit of the log.
    pub fn records(&self, commit: ObjectId) -> Result<Vec<Result<Record, StoreError>>, StoreError> {
        let tree = self.repo.find_commit(oid(commit))?.tree()?;
        let read = |path: &str| {
            let blob = self.repo.find_blob(tree.get_path(Path::new(path))?.id())?;
            Ok::<_, StoreError>(String::from_utf8(blob.content().to_vec()).ok())
        };
        let text = read(RECORDS_FILE)?;
        let lines = text.as_deref().and_then(|text| text.strip_suffix('\n')).ok_or_else(|| {
            StoreError::MalformedLog(oid(commit), "has an op.json that is not lines of UTF-8")
        })?;
        let parse = |line| Ok(Record::parse(line, |hash| read(&facts_file(hash)).ok()?)?);
        Ok(lines.split('\n').map(parse).collect())
    }

    /// The records from `first` up to the end of the commit `head`. A commit's message says where to
    /// start, but nothing signs that, so its first record must say so too.
    pub fn records_from(
        &self,
        head: ObjectId,
        first: Seq,
    ) -> Result<impl Iterator<Item = Result<Record, StoreError>>, StoreError> {
        let mut commits = Vec::new();
        for commit in self.log_commits(head) {
            let commit = commit?;
            commits.push(commit);
            let message = self.repo.find_commit(oid(commit))?.message_bytes().to_vec();
            let message = String::from_utf8_lossy(&message);
            let start = message.split_whitespace().nth(1).and_then(|seq| seq.parse::<Seq>().ok());
            let starts_early = |records: Vec<Result<Record, _>>| matches!(records.first(), Some(Ok(it)) if it.entry().seq <= first);
            if start.is_some_and(|start| start <= first)
                && self.records(commit).is_ok_and(starts_early)
            {
                break;
            }
        }
        Ok((commits.into_iter().rev())
            .flat_map(|commit| self.records(commit).unwrap_or_else(|error| vec![Err(error)]))
            .filter(move |record| !record.as_ref().is_ok_and(|it| it.entry().seq < first)))
    }

    /// Writes the commit that appends `records` to `parent`.
    pub fn write_log_commit(
        &self,
        parent: Option<ObjectId>,
        records: &[Record],
    ) -> Result<ObjectId, StoreError> {
        let lines: String = records.iter().flat_map(|it| [&it.spelling().line, "\n"]).collect();
        let large_facts = records.iter().filter_map(|record| record.spelling().facts.as_deref());
        let files = large_facts
            .map(|facts| (facts_file(Hash::of(facts.as_bytes())), facts))
            .chain([(RECORDS_FILE.to_owned(), lines.as_str())]);
        let tree = self.write_texts(files)?;

        let seq = |record: Option<&Record>| record.map(|it| it.entry().seq).unwrap_or_default();
        let message = format!("Entries {} to {}", seq(records.first()), seq(records.last()));
        let time_ms = records.last().map_or(Millis::default(), |record| record.entry().time_ms);
        self.write_commit(tree, parent, "lonca", time_ms, &message)
    }

    /// Writes a tree of plain files.
    pub fn write_texts<'a>(
        &self,
        texts: impl IntoIterator<Item = (String, &'a str)>,
    ) -> Result<ObjectId, StoreError> {
        let mut files = Vec::new();
        for (path, text) in texts {
            let file = File { mode: Mode::Plain, id: self.write_blob(text.as_bytes())? };
            files.push((RepoPath::from_bytes(path.as_bytes()), Some(file)));
        }
        Ok(self.write_tree(None, files)?.0)
    }
}
