//! Deleting a volume. The PV goes last, so it is what has us start again after a crash.

use std::sync::{Arc, PoisonError};

use lso_cluster as cluster;
use lso_local_path::{Config, Directory, Ownership, Seal, Task, paths};

use super::Agent;
use crate::Error;
use crate::files::Base;

/// A directory on one particular filesystem.
pub(super) struct Target<'a> {
    pub base: &'a str,
    pub filesystem: &'a str,
    pub directory: &'a str,
    /// See [`Seal::mount`].
    pub mount: Option<&'a str>,
}

impl Agent {
    pub(super) async fn delete(
        self: &Arc<Self>,
        volume: &Directory,
        seal: &Seal,
        config: &Config,
    ) -> Result<(), Error> {
        let live =
            self.read_volume(&volume.name).await?.filter(|live| live.is_due() && live.seal.as_ref() == Some(seal));
        let live = live.ok_or(Error::Overtaken)?;
        let claim = live.claim.as_ref().ok_or(Error::Overtaken)?;
        // A claim that is restored from a backup has a new UID, which makes its own PV look released.
        let namesake = cluster::get(&self.claims_in(&claim.namespace), &claim.name).await?;
        if namesake.and_then(|claim| claim.spec?.volume_name).is_some_and(|named| named == volume.name) {
            if live.deleting {
                return self.let_go(&live).await;
            }
            return Err(Error::ClaimStillExists(format!("{}/{}", claim.namespace, claim.name)));
        }

        let directory = paths::beneath(&seal.base, &volume.path).ok_or(Error::Overtaken)?;
        let target = Target { base: &seal.base, filesystem: &seal.filesystem, directory, mount: seal.mount.as_deref() };
        self.tear_down(&volume.name, volume.capacity, &target, config, Some(&volume.uid)).await?;
        tracing::info!(volume = volume.name, path = volume.path, "deleted");

        self.remember(&volume.name, None).await?;
        if live.has_finalizer() {
            self.remove_finalizer(&live).await?;
        }
        let volumes = &self.observer.volumes;
        match cluster::delete(volumes.api(), &volume.name, Some(&volume.uid), None).await? {
            Some(held) => volumes.put(held),
            None => volumes.forget(None, &volume.name),
        }
        Ok(())
    }

    /// `uid` is that of the PV, if there is one.
    pub(super) async fn tear_down(
        self: &Arc<Self>,
        volume: &str,
        size: u64,
        target: &Target<'_>,
        config: &Config,
        uid: Option<&str>,
    ) -> Result<(), Error> {
        if let Some(helper) = &config.teardown {
            let (path, ownership) = (format!("{}/{}", target.base, target.directory), Ownership::default());
            let task = Task { node: &self.settings.node, volume, path: &path, size, ownership: &ownership };
            return self.run_script(helper, &task, target, uid).await;
        }
        let (agent, uid) = (self.clone(), uid.map(str::to_owned));
        // Someone who sees their mistake and sets Retain saves what is left.
        let may_go_on = move || {
            let is_due = |uid: &String| {
                agent.observer.volumes.items().iter().any(|volume| volume.uid == *uid && volume.is_due())
            };
            agent.observer.mandate().is_some() && uid.as_ref().is_none_or(is_due)
        };
        let mount = target.mount.map(str::to_owned);
        self.at(target, move |base, directory| match mount {
            Some(mount) => base.empty_mount(directory, &mount, &may_go_on),
            None => base.remove(directory, &may_go_on),
        })
        .await?;
        self.remove_parents(target, config).await
    }

    /// A script's pod may have a parent mounted, so with scripts they stay.
    pub(super) async fn remove_parents(self: &Arc<Self>, target: &Target<'_>, config: &Config) -> Result<(), Error> {
        if config.needs_helpers() || !target.directory.contains('/') {
            return Ok(());
        }
        let agent = self.clone();
        self.at(target, move |base, directory| {
            let _alone = agent.parents.write().unwrap_or_else(PoisonError::into_inner);
            base.remove_empty_parents(directory);
            Ok(())
        })
        .await
    }

    /// Does `work` through the same descriptor on which the filesystem was checked.
    pub(super) async fn at(
        &self,
        target: &Target<'_>,
        work: impl FnOnce(&Base, &str) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let (filesystem, directory) = (target.filesystem.to_owned(), target.directory.to_owned());
        self.surveyor.within(target.base, move |base| work(&base.expect(&filesystem)?, &directory)).await
    }
}
