//! What needs a person, each with the commands that mend it.

use std::collections::BTreeSet;

use lso_api::condition::{AVAILABLE, Condition, DEGRADED, READY};
use lso_api::names::{self, annotation};
use lso_api::owner::Owner;
use lso_api::volume::{Usage, Volume};
use lso_api::{DiskReport, Reason};
use serde::Serialize;

use crate::decide::consequence;
use crate::disks::brief;
use crate::output::{line, quoted};
use crate::snapshot::Snapshot;

#[derive(Debug, Serialize)]
pub struct Problem {
    subject: String,
    reason: String,
    message: String,
    /// Alternatives, not steps.
    mends: Vec<Mend>,
}

#[derive(Debug, Serialize)]
struct Mend {
    effect: &'static str,
    command: String,
}

impl Problem {
    pub fn text(&self) -> String {
        let head = [format!("! {}: {}", self.subject, self.reason), format!("  {}", self.message)];
        let mends = self.mends.iter().flat_map(|mend| [format!("  # {}", mend.effect), format!("  {}", mend.command)]);
        head.into_iter().chain(mends).map(|text| line(&text)).collect()
    }

    fn of_condition(subject: String, condition: &Condition, mend: Mend) -> Self {
        Problem { subject, reason: condition.reason.clone(), message: condition.message.clone(), mends: vec![mend] }
    }
}

pub fn find(snapshot: &Snapshot) -> Vec<Problem> {
    let namespace = &snapshot.namespace;
    let nodes = snapshot.reports.iter().flat_map(|(node, report)| {
        report
            .conditions
            .iter()
            .filter(|condition| !condition.holds())
            .map(|condition| of_node(namespace, node, condition))
    });
    let disks = snapshot.disks().filter(|(_, disk)| disk.needs_attention || disk.verdict.reason == Reason::Retained);
    let disks = disks.map(|(node, disk)| of_disk(namespace, node, disk));
    let owners = snapshot.owners.iter().filter_map(|(owner, conditions)| of_owner(namespace, owner, conditions));
    let reported = BTreeSet::from_iter(snapshot.disks().filter_map(|(_, disk)| Some(&disk.volume.as_ref()?.name)));
    let volumes = snapshot.volumes.iter().filter(|volume| !reported.contains(&volume.name)).filter_map(of_volume);
    nodes.chain(disks).chain(volumes).chain(owners).collect()
}

fn of_node(namespace: &str, node: &str, condition: &Condition) -> Problem {
    let mend = if condition.reason == Reason::LinkRootUnusable.to_string() {
        Mend {
            effect: "Choose a writable directory. With Helm, set linkRoot instead.",
            command: format!(
                "kubectl -n {namespace} set env deployment/{} LOCAL_DISK_LOCATION=/var/mnt/local-storage",
                names::OPERATOR
            ),
        }
    } else if condition.kind == READY {
        Mend {
            effect: "See which agents run there.",
            command: format!("kubectl -n {namespace} get pods --field-selector spec.nodeName={node}"),
        }
    } else {
        Mend {
            effect: "On the node, start udev.",
            command: "systemctl start systemd-udevd && udevadm trigger".to_owned(),
        }
    };
    Problem::of_condition(format!("Node {node}"), condition, mend)
}

fn of_disk(namespace: &str, node: &str, disk: &DiskReport) -> Problem {
    let decisions = disk.hold.iter().flat_map(|hold| {
        hold.decisions.iter().map(|decision| Mend {
            effect: consequence(*decision, disk),
            command: format!("kubectl local-storage -n {namespace} {decision} {node} {}", quoted(&hold.id)),
        })
    });
    let mut mends = Vec::from_iter(decisions);
    if let Some(volume) = &disk.volume {
        let name = quoted(&volume.name);
        let offer_again = Mend {
            effect: "Offer the volume again, with its data.",
            command: format!(r#"kubectl patch pv {name} -p '{{"spec": {{"claimRef": null}}}}'"#),
        };
        match disk.verdict.reason {
            Reason::ClaimStillExists => mends.push(offer_again),
            Reason::Retained => {
                let effect = "Delete the volume. Its disk is then held, and you can have it erased.";
                mends.extend([offer_again, Mend { effect, command: format!("kubectl delete pv {name}") }]);
            }
            // A disk that has a name is on the node, even if another has taken the target of its link.
            Reason::LinkBroken | Reason::DiskSwapped if !disk.name.is_empty() => mends.push(Mend {
                effect: "Lead the link to the disk's present name.",
                command: format!(
                    "kubectl -n {namespace} patch localvolumedevicelink {name} --type merge -p '{}'",
                    r#"{"spec": {"policy": "PreferredLinkTarget"}}"#
                ),
            }),
            Reason::DiskMissing | Reason::DiskSwapped => mends.push(give_up(&volume.name, volume.claim.as_deref())),
            _ => {}
        }
    }
    if mends.is_empty() {
        let command = format!("kubectl -n {namespace} get lvnode {node} -o yaml");
        mends.push(Mend { effect: "See all that the node reports.", command });
    }
    let subject = match disk.name.as_str() {
        "" => format!("Missing disk ({}) of {node}", disk.identity),
        name => format!("Disk {name} ({}) on {node}", disk.identity),
    };
    Problem { subject, reason: disk.verdict.reason.to_string(), message: brief(&disk.verdict).message, mends }
}

/// For the volumes that are in no node's report: directories, and those of a deleted node.
fn of_volume(volume: &Volume) -> Option<Problem> {
    let (reason, message) = volume.annotations.get(annotation::PROBLEM)?.split_once(": ")?;
    let mend = if reason == Reason::NodeLost.to_string() {
        give_up(&volume.name, volume.claim_name().filter(|_| volume.usage == Usage::Bound).as_deref())
    } else {
        Mend { effect: "See its events.", command: format!("kubectl describe pv {}", volume.name) }
    };
    let subject = format!("Volume {}", volume.name);
    Some(Problem { subject, reason: reason.to_owned(), message: message.to_owned(), mends: vec![mend] })
}

/// The PV is retained first: were the disk to return, a release under `Delete` would erase it.
fn give_up(volume: &str, claim: Option<&str>) -> Mend {
    let volume = quoted(volume);
    let mut steps =
        vec![format!(r#"kubectl patch pv {volume} -p '{{"spec": {{"persistentVolumeReclaimPolicy": "Retain"}}}}'"#)];
    if let Some((namespace, name)) = claim.and_then(|claim| claim.split_once('/')) {
        steps.push(format!(
            "kubectl -n {} delete pvc {} --ignore-not-found --wait=false",
            quoted(namespace),
            quoted(name)
        ));
    }
    steps.push(format!("kubectl delete pv {volume} --wait=false"));
    Mend { effect: "If it is gone for good, give the volume up. Then delete its pod.", command: steps.join(" && ") }
}

fn of_owner(namespace: &str, owner: &Owner, conditions: &[Condition]) -> Option<Problem> {
    let passing = [Reason::WaitingForNodes, Reason::Unmanaged].map(|reason| reason.to_string());
    let is_bad = |condition: &&Condition| match condition.kind.as_str() {
        DEGRADED => condition.holds(),
        AVAILABLE => !condition.holds() && !passing.contains(&condition.reason),
        _ => false,
    };
    let object = format!("{}/{}", owner.id.kind.to_string().to_lowercase(), owner.id.name);
    let mend =
        Mend { effect: "See its conditions and events.", command: format!("kubectl -n {namespace} describe {object}") };
    Some(Problem::of_condition(owner.id.to_string(), conditions.iter().find(is_bad)?, mend))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{snapshot, volume};

    #[test]
    fn a_lost_volume_is_retained_before_its_claim_is_deleted() {
        let mut lost = volume("pv-x", "Bound");
        assert!(of_volume(&lost).is_none());
        lost.annotations.insert(annotation::PROBLEM.into(), Reason::NodeLost.because("n9 is gone").to_string());
        let command = of_volume(&lost).unwrap().mends.remove(0).command;
        let steps = Vec::from_iter(command.split(" && "));
        assert!(steps[0].contains("Retain") && steps[1].starts_with("kubectl -n db delete pvc data"), "{command}");
    }

    #[test]
    fn each_cause_has_its_own_mend() {
        for (reason, mend) in [
            (Reason::Retained, r#""claimRef": null"#),
            (Reason::Retained, "delete pv pv-c"),
            (Reason::LinkBroken, "patch localvolumedevicelink pv-c"),
            (Reason::DiskMissing, "delete pv pv-c"),
            (Reason::WipeFailed, "get lvnode n1"),
        ] {
            let disk = DiskReport { verdict: reason.because(""), ..snapshot().reports["n1"].disks[2].clone() };
            let text = of_disk("storage", "n1", &disk).text();
            assert!(text.contains(mend), "{text}");
        }
    }

    #[test]
    fn a_swapped_disk_is_given_up_only_if_it_is_not_on_the_node() {
        let present =
            DiskReport { verdict: Reason::DiskSwapped.because(""), ..snapshot().reports["n1"].disks[2].clone() };
        let text = of_disk("storage", "n1", &present).text();
        assert!(text.contains("PreferredLinkTarget") && !text.contains("delete"), "{text}");

        let text = of_disk("storage", "n1", &DiskReport { name: String::new(), ..present }).text();
        assert!(text.contains("delete pv pv-c") && !text.contains("PreferredLinkTarget"), "{text}");
    }
}
