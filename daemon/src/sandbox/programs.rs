//! What a program on the `PATH` needs around it in order to run.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A `bin` that stands beside one of these is of no use without the rest of its folder.
const PREFIX_MARKS: [&str; 6] =
    ["pyvenv.cfg", "conda-meta", "go.env", "release", "lib/node_modules", "Cellar"];

/// A folder of the `PATH`, and the installation around it if it needs that.
pub(super) fn with_prefix(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_prefix = |parent: &&Path| {
        !parent.ends_with(".local") && PREFIX_MARKS.iter().any(|mark| parent.join(mark).exists())
    };
    [folder].into_iter().chain(folder.parent().filter(is_prefix)).map(Path::to_owned)
}

/// What the programs need that are only links in a folder of the `PATH`.
pub(super) fn linked_programs(folder: &Path) -> Vec<PathBuf> {
    let links = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let targets = links.filter(|it| it.is_symlink()).flat_map(|it| it.canonicalize());
    let is_program =
        |it: &PathBuf| it.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    targets.filter(is_program).map(|program| installation_of(&program)).collect()
}

/// A program with the packages that it is one of, or with the installation around it.
pub(super) fn installation_of(program: &Path) -> PathBuf {
    let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    let prefix = program.parent().and_then(|folder| with_prefix(folder).nth(1));
    packages.map(Path::to_owned).or(prefix).unwrap_or(program.to_owned())
}
