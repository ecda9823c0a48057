//! The one image that every node has from the start.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::system::{Run, make_dir};
use crate::tools;

/// A shell and the usual commands, for tests' pods. It sleeps unless told otherwise, so it holds sandboxes too.
pub const BUSYBOX: &str = "localhost/busybox:testbed";

pub fn pack_busybox(dir: &Path) -> Result<PathBuf> {
    let busybox = tools::static_busybox().context("a static busybox is not installed")?;
    let rootfs = tempfile::tempdir_in(dir)?;
    let bin = rootfs.path().join("bin");
    make_dir(&bin)?;
    fs::copy(&busybox, bin.join("busybox"))?;
    for applet in Command::new(&busybox).arg("--list").run()?.lines().filter(|applet| *applet != "busybox") {
        symlink("busybox", bin.join(applet))?;
    }
    let archive = dir.join("busybox.tar");
    let mut pack = Command::new("bash");
    pack.args(["-c", include_str!("../../../../deploy/image/pack.sh"), "pack.sh"]).args([rootfs.path(), &archive]);
    pack.args([BUSYBOX, r#"{"Cmd": ["sleep", "inf"], "Env": ["PATH=/bin"]}"#]).run()?;
    Ok(archive)
}
