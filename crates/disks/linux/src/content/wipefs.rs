//! libblkid's knowledge, through util-linux's `wipefs`. Unlike `blkid`, it lists every signature and tells a missing
//! device from a blank one.

use std::io::{self, Read};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use serde::Deserialize;

use super::Signature;
use crate::medium::Medium;

/// It is not on every user's PATH.
const USUAL_PLACE: &str = "/usr/sbin/wipefs";
const TIME_LIMIT: Duration = Duration::from_secs(25);

#[derive(Deserialize)]
struct Listing {
    signatures: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    usage: Option<String>,
    /// In hexadecimal, after `0x`.
    offset: String,
}

pub(super) fn list(medium: &Medium) -> io::Result<Vec<Signature>> {
    // The child reopens our descriptor, so it reads the device that we checked whatever the path means by now.
    let mut child = Command::new(if Path::new(USUAL_PLACE).exists() { USUAL_PLACE } else { "wipefs" })
        .args(["--no-act", "--json", "--output", "TYPE,UUID,USAGE,OFFSET", "/proc/self/fd/0"])
        .stdin(medium.file.try_clone()?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| io::Error::new(error.kind(), format!("{error}; install util-linux")))?;
    let listing = child.stdout.take().map_or(Ok(Vec::new()), read_in_time);
    if listing.is_err() {
        child.kill()?;
    }
    let exit = child.wait_with_output()?;
    let listing = listing?;
    if !exit.status.success() {
        return Err(io::Error::other(format!("{}: {}", exit.status, String::from_utf8_lossy(&exit.stderr).trim())));
    }
    parse(&String::from_utf8_lossy(&listing))
}

fn read_in_time(mut pipe: ChildStdout) -> io::Result<Vec<u8>> {
    let deadline = Instant::now() + TIME_LIMIT;
    let (mut all, mut piece) = (Vec::new(), [0; 4096]);
    loop {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
        match rustix::event::poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&left)) {
            Ok(0) => return Err(io::Error::other(format!("no answer in {} s", TIME_LIMIT.as_secs()))),
            Ok(_) => match pipe.read(&mut piece)? {
                0 => return Ok(all),
                length => all.extend_from_slice(&piece[..length]),
            },
            Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn parse(listing: &str) -> io::Result<Vec<Signature>> {
    // Releases before 2.37 print nothing for a blank disk.
    if listing.trim().is_empty() {
        return Ok(Vec::new());
    }
    let signature = |entry: Entry| {
        let offset = u64::from_str_radix(entry.offset.trim_start_matches("0x"), 16).map_err(io::Error::other)?;
        Ok(Signature {
            kind: entry.kind,
            uuid: entry.uuid,
            is_filesystem: entry.usage.as_deref() == Some("filesystem"),
            magic: offset..offset + 1,
        })
    };
    serde_json::from_str::<Listing>(listing)?.signatures.into_iter().map(signature).collect()
}
