//! The controller's part in local-path volumes: it vets the config, runs the agents, and gives each its work.

mod agents;
mod assign;
mod expansion;
mod sharing;

use lso_api::Reason;
use lso_local_path::{Config, Directory, Published};
use serde_json::json;

use super::{Sequence, Step, announce, warn};
use crate::directories::{Source, UnservedClass};
use crate::objects::{Rendered, VOLUME};
use crate::render::directory_agent;
use crate::snapshot::Snapshot;

/// The steps, and the objects to keep.
pub fn plan(snapshot: &Snapshot) -> (Vec<Sequence>, Vec<Rendered>) {
    let Some(published) = publication(snapshot) else { return Default::default() };
    let (directories, copy) = (&snapshot.directories, directory_agent::config_map(&published, &snapshot.namespace));
    let mut sequences = Vec::new();
    if directories.published.as_ref() != Some(&published) {
        // The copy is the memory of what was said, so a restart repeats nothing.
        let news = directories.source.iter().flat_map(|source| news(snapshot, source, &published));
        sequences.push([Step::Apply(copy.clone())].into_iter().chain(news).collect());
    }
    let mut objects = vec![copy];
    if let Some(config) = published.config(snapshot.settings.directories.allow_unsafe_helper) {
        objects.extend(agents::render(snapshot, &published, &config));
        if directories.is_complete && published.paused_by.is_none() {
            // Volumes first: an agent must know which directories are taken before it makes one.
            sequences.extend(assign::volumes(snapshot, published.provisions));
            sequences.extend(assign::claims(snapshot, &config).filter(|_| published.provisions));
            sequences.extend(expansion::plan(snapshot));
        } else if published.paused_by.is_some() {
            // The original would delete a PV and leave our finalizer on it for ever.
            sequences.extend(volumes(snapshot).filter(|volume| volume.has_finalizer()).map(|volume| {
                vec![Step::Merge(VOLUME.named(&volume.name), json!({ "metadata": volume.with_finalizer(false) }))]
            }));
        }
    }
    (sequences, objects)
}

/// What the agents are to be told. `None` if nothing calls for agents.
fn publication(snapshot: &Snapshot) -> Option<Published> {
    let directories = &snapshot.directories;
    if !directories.is_complete {
        return directories.published.clone();
    }
    if directories.source.is_none() && !volumes(snapshot).any(|volume| volume.is_adopted) {
        return None;
    }
    let mut published = Published {
        provisions: directories.source.is_some(),
        paused_by: directories.original.clone(),
        rejected: None,
        unserved: (directories.unserved.iter())
            .filter_map(|class| Some((class.reference.name.clone()?, class.provisioner.clone())))
            .collect(),
        ..directories.published.clone().unwrap_or_default()
    };
    agents::learn_fallbacks(snapshot, &mut published.fallbacks);
    let Some(source) = &directories.source else { return Some(published) };
    match Config::load(&source.files, snapshot.settings.directories.allow_unsafe_helper) {
        Err(error) => published.rejected = Some(error.to_string()),
        Ok(config) => {
            // An edit is how an admin has every base tried again.
            if std::mem::replace(&mut published.files, source.files.clone()) != source.files {
                published.fallbacks.values_mut().for_each(|fallback| fallback.unmountable.clear());
            }
            for base in config.listed_nodes().into_iter().flat_map(|node| config.bases(Some(node))) {
                published.known_bases.entry(base).or_insert(false);
            }
            published.known_bases.extend(config.bases(None).into_iter().map(|base| (base, true)));
        }
    }
    Some(published)
}

fn news(snapshot: &Snapshot, source: &Source, now: &Published) -> Vec<Step> {
    let about = || source.reference.clone();
    let before = snapshot.directories.published.as_ref().filter(|before| before.provisions);
    let mut steps = Vec::new();
    if let Some(problem) = now.rejected.as_ref().filter(|_| before.is_none_or(|before| before.rejected != now.rejected))
    {
        let outcome =
            if now.files.config.is_some() { "The last good config stays in force" } else { "No volume is made" };
        steps.push(warn(about(), Reason::InvalidConfig.because(format!("{outcome}: {problem}"))));
    }
    if let Some(pod) = now.paused_by.as_ref().filter(|_| before.is_none_or(|before| before.paused_by != now.paused_by))
    {
        let message =
            format!("nothing is done while the pod {pod} runs; delete its Deployment, and keep this ConfigMap");
        steps.push(warn(about(), Reason::OriginalProvisionerRunning.because(message)));
    }
    let is_in_force = |published: &Published| published.rejected.is_none() && published.paused_by.is_none();
    if is_in_force(now) && !before.is_some_and(|before| is_in_force(before) && before.files == now.files) {
        steps.push(announce(about(), false, Reason::ConfigApplied.because("this config is in force")));
    }
    for UnservedClass { reference, provisioner } in &snapshot.directories.unserved {
        let name = reference.name.as_deref().unwrap_or_default();
        if !before.is_some_and(|before| before.unserved.contains_key(name)) {
            let finding = Reason::ClassNotServed.because(format!(
                "the class {name} has the provisioner {provisioner}; to serve it too, set the operator's \
                 PROVISIONER_NAME to {},{provisioner}",
                snapshot.settings.directories.provisioner
            ));
            steps.extend([warn(about(), finding.clone()), warn(reference.clone(), finding)]);
        }
    }
    for (node, fallback) in &now.fallbacks {
        let known = before.and_then(|before| before.fallbacks.get(node));
        let new =
            fallback.unmountable.iter().filter(|path| !known.is_some_and(|known| known.unmountable.contains(*path)));
        steps.extend(new.map(|path| {
            let then = if fallback.mount_for(path).is_some() { "" } else { ", and then edit this ConfigMap" };
            let message =
                format!("{path} does not exist on {node}, and cannot be created; create or mount it there{then}");
            warn(about(), Reason::BaseUnusable.because(message))
        }));
    }
    steps
}

fn volumes(snapshot: &Snapshot) -> impl Iterator<Item = &Directory> {
    snapshot.volumes.iter().filter_map(|volume| volume.directory.as_deref())
}

#[cfg(test)]
mod tests;
