//! Running the programs that the image brings.

use std::process::{Command, Stdio};

use lso_api::text;

use crate::error::{During, Error};

const MAX_OUTPUT: usize = 600;
/// Warnings about settings that we have chosen.
const NOISE: [&str; 2] = ["DM_DISABLE_UDEV", "will NOT be backed up"];

/// Returns what it printed. It gets no input, so it takes any question as answered with no.
pub fn run(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    // The node's udev cannot answer a container, so the device mapper's tools must not wait for it.
    let outcome = command.env("DM_DISABLE_UDEV", "1").stdin(Stdio::null()).output().during(format!("run {program}"))?;
    if outcome.status.success() {
        return Ok(String::from_utf8_lossy(&outcome.stdout).into_owned());
    }
    // Its other output may have a key in it.
    let said = String::from_utf8_lossy(&outcome.stderr);
    let words = Vec::from_iter(
        said.lines().filter(|line| !NOISE.iter().any(|noise| line.contains(noise))).flat_map(str::split_whitespace),
    );
    Err(Error::Program { program, code: outcome.status.code(), output: text::printable(&words.join(" "), MAX_OUTPUT) })
}
