//! Commands, files and waits whose errors say what was being done.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Long enough for a machine that is busy compiling.
const PATIENCE: Duration = Duration::from_secs(240);

pub trait Run {
    /// Runs to the end and returns the trimmed output. A failure carries the command and all that it printed.
    fn run(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("starting {:?}", self.get_program()))?;
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let words: Vec<_> = self.get_args().collect();
        ensure!(output.status.success(), "{:?} {words:?}: {}\n{stdout}{stderr}", self.get_program(), output.status);
        Ok(stdout.trim().to_owned())
    }
}

/// Repeats `attempt` until it succeeds, or gives up with its last error.
pub fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(_) if started.elapsed() < PATIENCE => sleep((started.elapsed() / 10).max(Duration::from_millis(10))),
            outcome => return outcome.with_context(|| format!("waiting for {what}")),
        }
    }
}

pub fn read(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    Ok(fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?.trim().to_owned())
}

/// Writes a file, making its directory if need be.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    let path = path.as_ref();
    path.parent().map(make_dir).transpose()?;
    fs::write(path, content).with_context(|| format!("writing {}", path.display()))
}

pub fn make_dir(path: impl AsRef<Path>) -> Result<()> {
    fs::create_dir_all(&path).with_context(|| format!("creating {}", path.as_ref().display()))
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read(path)?).with_context(|| format!("parsing {}", path.display()))
}

/// Writes JSON, which every YAML reader takes too.
pub fn save(path: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_vec_pretty(value)?)
}
