//! Deleted claims that can still be brought back.

use serde_json::Value;

use crate::{CLAIM, Fields, PV, Scenario};

impl Scenario {
    /// Waits until the PV's undo window is counted down, and checks that `status` shows it.
    #[track_caller]
    pub fn await_undo_window(&self, volume: &Value) {
        let is_counted = |volume: &Value| !volume.annotation("local.storage.openshift.io/undo-countdown").is_empty();
        let claim = self.await_object(PV, volume.name(), "to be counted down", is_counted)["spec"]["claimRef"].take();
        let status: Value = self.plugin(&["status", "-o", "json"], "").expect("status").parse().expect("JSON");
        let entry = status["undo"].items().iter().find(|entry| entry["volume"] == volume.name()).expect("its entry");
        assert_eq!(entry["claim"], format!("{}/{}", self.name(), claim["name"].text()));
        assert!(entry["secondsLeft"].as_u64() > Some(60), "{entry}");
    }

    /// Has the plugin give the PV to a new claim, and starts that claim's pod.
    #[track_caller]
    pub fn restore(&self, volume: &Value, claim: &str) {
        self.plugin(&["restore", volume.name(), "--claim", &format!("{}/{claim}", self.name()), "--yes"], "")
            .expect("restore");
        assert_eq!(self.get(CLAIM, claim).phase(), "Bound");
        self.start_pod(claim);
    }

    /// Deletes the claim, and has its data erased at once with the command that the PV's event gives.
    #[track_caller]
    pub fn end_undo_window(&self, claim: &str, volume: &Value) {
        let uid = self.get(CLAIM, claim).uid().to_owned();
        self.release(claim);
        let event = self.await_event(volume.name(), "UndoWindow", &uid);
        let (_, command) = event["message"].text().rsplit_once("kubectl ").expect("a command");
        self.kubectl(&Vec::from_iter(command.split(' ')));
    }
}
