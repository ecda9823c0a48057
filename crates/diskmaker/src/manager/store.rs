//! The records on the node's own filesystem: one small file for each disk, and one for the pins.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lso_planner::{Ledger, Pin, Record};
use rustix::fs::Access;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Raised only with a migration from every earlier version.
const FORMAT: u32 = 1;
const PINS: &str = "pins.json";
const RECORD_PREFIX: &str = "disk-";
/// A record that was ended on purpose, and that the report may still have a copy of.
const ENDED_PREFIX: &str = "ended-";
const SUFFIX: &str = ".json";
/// There is one writer, so one name does, and a crash leaves no pile of them.
const TEMPORARY: &str = ".incoming";

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("another agent is using {}", .0.display())]
    Locked(PathBuf),
    #[error("{} has format {format}, from a newer release; upgrade the operator again", path.display())]
    Newer { path: PathBuf, format: u32 },
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

pub struct Store {
    path: PathBuf,
    /// Locked, so that two agents never run on one node.
    directory: File,
}

#[derive(Debug, Default, PartialEq)]
pub struct Loaded {
    pub ledger: Ledger,
    /// Ids of the records that cannot be read.
    pub damaged: BTreeSet<String>,
    /// Ids of the records that were removed, rather than lost.
    pub ended: BTreeSet<String>,
    pub has_pins: bool,
}

impl Store {
    pub fn open(path: &Path) -> Result<Store, StoreError> {
        let directory = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(failed("open", path))?;
        match directory.try_lock() {
            Ok(()) => Ok(Store { path: path.to_owned(), directory }),
            Err(fs::TryLockError::WouldBlock) => Err(StoreError::Locked(path.to_owned())),
            Err(fs::TryLockError::Error(error)) => Err(failed("lock", path)(error)),
        }
    }

    pub fn load(&self) -> Result<Loaded, StoreError> {
        let mut loaded = Loaded::default();
        for entry in fs::read_dir(&self.path).map_err(failed("list", &self.path))? {
            let name = entry.map_err(failed("list", &self.path))?.file_name().to_string_lossy().into_owned();
            if name == PINS {
                let pins = self.read(&name)?;
                loaded.has_pins = pins.is_some();
                loaded.ledger.pins = pins.unwrap_or_default();
            } else if let Some(id) = name.strip_prefix(ENDED_PREFIX) {
                loaded.ended.insert(id.to_owned());
            } else if let Some(id) = name.strip_prefix(RECORD_PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX)) {
                match self.read::<Record>(&name)?.filter(|record| record.id == id) {
                    Some(record) => drop(loaded.ledger.records.insert(id.to_owned(), record)),
                    None => drop(loaded.damaged.insert(id.to_owned())),
                }
            }
        }
        Ok(loaded)
    }

    /// `None` if the file is damaged.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let path = self.path.join(name);
        let bytes = fs::read(&path).map_err(failed("read", &path))?;
        let content = match serde_json::from_slice::<Envelope<Value>>(&bytes) {
            Ok(Envelope { format, .. }) if format > FORMAT => return Err(StoreError::Newer { path, format }),
            envelope => envelope.and_then(|envelope| serde_json::from_value(envelope.content)),
        };
        Ok(content.inspect_err(|error| tracing::warn!(path = %path.display(), %error, "damaged record")).ok())
    }

    pub fn save(&self, record: &Record) -> Result<(), StoreError> {
        // First, so that no crash leaves a mark that would pass off the loss of this record as its end.
        self.clear_ended(&record.id)?;
        self.write(&record_file(&record.id), record)
    }

    pub fn save_pins(&self, pins: &[Pin]) -> Result<(), StoreError> {
        self.write(PINS, &pins)
    }

    /// Leaves a mark. The report lags, and after a restart its copy would otherwise bring the record back as a hold.
    pub fn remove(&self, id: &str) -> Result<(), StoreError> {
        let path = self.path.join(record_file(id));
        self.commit(fs::rename(&path, self.ended_path(id))).map_err(failed("remove", &path))
    }

    pub fn clear_ended(&self, id: &str) -> Result<(), StoreError> {
        let path = self.ended_path(id);
        self.commit(fs::remove_file(&path)).map_err(failed("remove", &path))
    }

    fn ended_path(&self, id: &str) -> PathBuf {
        self.path.join(format!("{ENDED_PREFIX}{id}"))
    }

    /// Makes the removal of a name durable. A name that was not there is no error.
    fn commit(&self, removal: io::Result<()>) -> io::Result<()> {
        match removal {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.and_then(|()| self.directory.sync_all()),
        }
    }

    /// Finds a read-only directory before a disk needs its record.
    pub fn check_writable(&self) -> Result<(), StoreError> {
        rustix::fs::access(&self.path, Access::WRITE_OK)
            .map_err(io::Error::from)
            .map_err(failed("write to", &self.path))
    }

    /// Whether someone has removed the directory. The pod's mount then leads nowhere until it is made again.
    pub fn is_removed(&self) -> bool {
        rustix::fs::fstat(&self.directory).is_ok_and(|stat| stat.st_nlink == 0)
    }

    /// Leaves the old content or the new, and returns only once the new would survive a power cut.
    fn write(&self, name: &str, content: &impl Serialize) -> Result<(), StoreError> {
        let (path, temporary) = (self.path.join(name), self.path.join(TEMPORARY));
        let write = || {
            let mut file = File::create(&temporary)?;
            file.write_all(&serde_json::to_vec_pretty(&Envelope { format: FORMAT, content })?)?;
            file.sync_all()?;
            fs::rename(&temporary, &path)?;
            self.directory.sync_all()
        };
        write().map_err(failed("write", &path))
    }
}

fn record_file(id: &str) -> String {
    format!("{RECORD_PREFIX}{id}{SUFFIX}")
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::Io { action, path: path.to_owned(), source }
}

#[cfg(test)]
mod tests {
    use lso_planner::Content;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_saved_is_loaded_and_a_damaged_file_is_named() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        let record = |id: &str| Record::new(id.to_owned(), lso_disk::Identity::default(), Content::Blank);
        ["kept", "torn", "removed"].iter().for_each(|id| store.save(&record(id)).unwrap());
        ["removed", "kept"].iter().for_each(|id| store.remove(id).unwrap());
        store.save(&record("kept")).unwrap();
        fs::write(directory.path().join("disk-torn.json"), "{\"format\": 1, \"cont").unwrap();

        let loaded = store.load().unwrap();
        assert_eq!(Vec::from_iter(loaded.ledger.records.into_values()), [record("kept")]);
        assert_eq!((loaded.damaged, loaded.has_pins), (BTreeSet::from(["torn".to_owned()]), false));
        assert_eq!(loaded.ended, BTreeSet::from(["removed".to_owned()]));
    }

    #[test]
    fn a_second_agent_and_a_newer_format_are_refused() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path()).unwrap();
        assert!(matches!(Store::open(directory.path()), Err(StoreError::Locked(_))));
        fs::write(directory.path().join("disk-a.json"), r#"{"format": 2, "content": 7}"#).unwrap();
        assert!(matches!(store.load(), Err(StoreError::Newer { format: 2, .. })));
    }

    /// Users have these on their nodes. Add to this test; never change it.
    #[test]
    fn every_shape_of_format_1_opens_whole() {
        let stages = [
            json!({ "ready": { "content": "blank", "volume": null } }),
            json!({ "offered": { "content": "found", "volume": "u", "createdHere": true } }),
            json!({ "offered": { "content": "kept", "volume": "u", "createdHere": false } }),
            json!({ "used": { "volume": "u", "released": true, "signed": false } }),
            json!({ "held": { "id": "h", "reason": "RetainedData", "volume": null, "claim": "c", "signed": true } }),
        ];
        let causes =
            [json!({ "release": { "claim": "a/b" } }), json!("forceWipe"), json!({ "decision": { "hold": "h" } })];
        let wipes = causes.map(|cause| {
            json!({ "wiping": { "cause": cause, "policy": "Zero", "volume": "u", "filesystem": "f", "position": 9 } })
        });
        let identity = json!({
            "wwid": "naa.5", "serial": "s", "namespace": 1, "uuid": "dm:x", "partitionStart": 512, "partitionUuid": "p",
            "slot": "pci", "size": 1, "filesystem": "f", "attachment": "boot/1",
        });
        let pins = json!([{ "owner": "u", "path": "/dev/sdb", "identity": identity, "spent": true }]);
        for stage in stages.into_iter().chain(wipes) {
            let record = json!({
                "id": "a", "identity": identity, "stage": stage, "path": "/dev/sdb", "wipePolicy": "Zero",
                "adopted": true,
                "placement": { "volume": "pv", "class": "c", "link": "/l", "target": "/t" },
                "owner": { "kind": "LocalVolume", "name": "n" },
            });
            let directory = tempfile::tempdir().unwrap();
            for (name, content) in [("disk-a.json", &record), ("pins.json", &pins)] {
                fs::write(directory.path().join(name), json!({ "format": 1, "content": content }).to_string()).unwrap();
            }
            let ledger = Store::open(directory.path()).unwrap().load().unwrap().ledger;
            assert_eq!(json!(ledger), json!({ "records": { "a": record }, "pins": pins }));
        }
    }
}
