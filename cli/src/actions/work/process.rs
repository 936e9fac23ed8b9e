//! Starting a worker's processes, and handing them their orders.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use lonca_core::{SessionId, TaskId};

use super::Orders;
use crate::agent::runs::RunFolder;
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::program::own_program;

/// Starts a worker that outlives this process and its terminal, and returns its process id.
pub(super) fn detach(orders: &Orders, folder: &RunFolder) -> Result<u32> {
    let mut child = spawn(orders, folder, &["worker".to_owned()])?;
    while !folder.is_live() && child.try_wait().at("lonca".as_ref())?.is_none() {
        std::thread::sleep(Duration::from_millis(5));
    }
    match child.try_wait().at("lonca".as_ref())? {
        Some(status) if !status.success() => Err(Exit::Failed
            .because(format!("the worker ended at once, with {status}"))
            .hint("`lonca logs` shows why")),
        _ => Ok(child.id()),
    }
}

pub(super) fn start_attempt(
    orders: &Orders,
    folder: &RunFolder,
    task: TaskId,
    session: SessionId,
) -> Result<Child> {
    spawn(orders, folder, &["attempt".to_owned(), task.to_string(), session.to_string()])
}

fn spawn(orders: &Orders, folder: &RunFolder, arguments: &[String]) -> Result<Child> {
    folder.create()?;
    let (program, output) = (own_program()?, || folder.transcript().open_to_append());
    let start = || {
        let mut command = Command::new(&program);
        command.args(arguments).stdin(Stdio::piped()).stdout(output()?).stderr(output()?);
        // Outside the terminal's group, neither Ctrl-C nor a hang-up reaches it.
        let mut child = command.process_group(0).spawn()?;
        if let Some(input) = &mut child.stdin {
            writeln!(input, "{}", serde_json::json!(orders))?;
        }
        Ok(child)
    };
    start().at(&program)
}

pub fn read_orders() -> Result<Orders> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).at("the input".as_ref())?;
    serde_json::from_str(&line).map_err(|_| Exit::Usage.because("only `lonca work` starts this"))
}
