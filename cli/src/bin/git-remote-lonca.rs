//! Git runs this for a remote whose URL is `lonca::NAME`. The work is the `lonca` program's, which
//! is installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let lonca = std::env::current_exe().map_or("lonca".into(), |own| own.with_file_name("lonca"));
    let error = Command::new(&lonca).arg("remote-helper").args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", lonca.display());
    ExitCode::from(4)
}
