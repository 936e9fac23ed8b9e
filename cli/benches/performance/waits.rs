//! What a user waits for.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::rig::{Rig, source};
use crate::timing::{medians, state, timed};

const FILES: usize = 300;
const ROUNDS: usize = 30;

pub fn run() {
    let rig = Rig::new(FILES);
    rig.write("lonca.toml", "escalate.unobserved_sessions = false\nverification.test = 'true'");
    rig.run("shop", "lonca policy set --config ../lonca.toml");
    rig.agent("agent");
    let [start, landing] = medians(
        ROUNDS,
        [
            &mut |_| {
                let (mut run, mut running) = (rig.command("shop", "lonca run echo started"), None);
                let time = timed(|| {
                    let child = running
                        .insert(run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
                    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next();
                    assert_eq!(line.unwrap().unwrap(), "started");
                });
                running.unwrap().wait().unwrap();
                time
            },
            &mut |round| {
                rig.write(
                    &format!("agent/{}", Rig::file(round)),
                    &source(round).replacen('+', "-", 1),
                );
                rig.run("agent", "lonca propose -i work --auto --wait")
            },
        ],
    );
    state("from `lonca run` to the agent's start", start);
    state("from `lonca propose` to its landing, with the check `true`", landing);
}
