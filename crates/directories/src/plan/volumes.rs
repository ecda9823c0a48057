//! Which PVs are sealed, deleted or held. In doubt, a directory stays.

use std::sync::Arc;

use lso_api::volume::Usage;
use lso_api::{Finding, Reason};
use lso_local_path::names::DELETE_DIRECTORY;
use lso_local_path::{Directory, Seal, paths};

use super::{Job, check_alone};
use crate::snapshot::{Snapshot, innermost};

pub fn plan(snapshot: &Snapshot, volume: &Arc<Directory>) -> Option<Job> {
    let draft = snapshot.drafts.get(&volume.name).filter(|draft| draft.path() == volume.path);
    let next = match (&volume.seal, draft) {
        (Some(_), Some(_)) => Ok(Some(Job::Forget)),
        (None, Some(_)) if volume.deleting => Ok(Some(Job::Forget)),
        // A write now would only get in the way of the binding.
        (None, Some(_)) if volume.usage == Usage::Reserved => return None,
        (None, Some(draft)) => Ok(Some(Job::Seal {
            volume: volume.clone(),
            base: draft.base.clone(),
            filesystem: draft.filesystem.clone(),
        })),
        (None, None) => adopt(snapshot, volume),
        (Some(seal), None) => tend(snapshot, volume, seal),
    };
    next.as_ref().ok().cloned().flatten().or_else(|| {
        // A release makes an old problem news again.
        let outcome = if volume.is_due() { "not deleted: " } else { "" };
        let finding = next.err().map(|Finding { reason, message }| reason.because(format!("{outcome}{message}")));
        let is_news = volume.problem != finding.as_ref().map(Finding::to_string);
        is_news.then(|| Job::Flag { volume: volume.clone(), finding })
    })
}

/// For a PV that the original made, or that was restored from a backup.
fn adopt(snapshot: &Snapshot, volume: &Arc<Directory>) -> Result<Option<Job>, Finding> {
    if volume.deleting || (volume.usage != Usage::Bound && !volume.is_due()) {
        return Ok(None);
    }
    let (path, node) = (&volume.path, &snapshot.node);
    let base = innermost(&snapshot.configured, path).ok_or_else(|| {
        Reason::OutsideBases
            .because(format!("{path} is beneath none of the paths of node {node}; add its base to the config"))
    })?;
    if !snapshot.surveys.contains_key(base) {
        // The pod that has it mounted is on its way.
        return Ok(None);
    }
    let (survey, directory) = (snapshot.usable(base)?, paths::beneath(base, path).unwrap_or_default());
    if !survey.existing.contains(directory) {
        return Err(Reason::DirectoryMissing.because(format!(
            "{path} on {node} is absent, or behind a link; if its disk is not just unmounted, delete this PV by hand"
        )));
    }
    let doubt = if volume.is_due() {
        Some(Reason::UnknownRelease.because("it was never seen bound, as after a restore"))
    } else {
        let is_its_own = is_named_after(volume, directory) || snapshot.patterned.contains(&volume.class);
        (!is_its_own).then(|| Reason::ForeignDirectory.because("its directory is named after neither it nor its claim"))
    };
    match doubt.filter(|_| !volume.deletion_confirmed) {
        None => {
            Ok(Some(Job::Seal { volume: volume.clone(), base: base.to_owned(), filesystem: survey.filesystem.clone() }))
        }
        Some(Finding { reason, message }) => Err(reason.because(format!(
            "{message}, so {path} is kept. To have it deleted on release: \
             kubectl annotate --overwrite pv {} {DELETE_DIRECTORY}={}",
            volume.name, volume.uid
        ))),
    }
}

fn is_named_after(volume: &Directory, directory: &str) -> bool {
    let has_own_name = |part: &str| part.split('_').next() == Some(&volume.name);
    directory.split('/').any(has_own_name)
        || volume
            .claim
            .as_ref()
            .is_some_and(|claim| paths::contains(&format!("{}/{}", claim.namespace, claim.name), directory))
}

fn tend(snapshot: &Snapshot, volume: &Arc<Directory>, seal: &Seal) -> Result<Option<Job>, Finding> {
    let (path, base) = (&volume.path, &seal.base);
    if paths::beneath(base, path).is_none() {
        return Err(Reason::OutsideBases.because(format!("{path} is not beneath {base}")));
    }
    let survey = match snapshot.survey(base) {
        // One slow answer must not put a warning on every volume in use.
        Err(_) if !volume.is_due() => return Ok(None),
        other => other?,
    };
    if survey.filesystem.as_ref() != Some(&seal.filesystem) {
        return Err(Reason::FilesystemChanged.because(format!(
            "{base} on {} is not the filesystem that holds this volume. Mount that again or, if it is gone for good, \
             delete this PV by hand",
            snapshot.node
        )));
    }
    if !volume.is_due() {
        return Ok(None);
    }
    let others = snapshot.all_volumes().filter(|other| other.name != volume.name);
    check_alone(snapshot, path, others, snapshot.drafts.iter()).map_err(|Finding { reason, message }| {
        reason.because(format!("{message}, and is kept while it does. Deleting this PV by hand leaves the data"))
    })?;
    Ok(Some(Job::Delete { volume: volume.clone(), seal: seal.clone() }))
}
