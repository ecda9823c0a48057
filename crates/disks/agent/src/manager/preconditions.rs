//! What must hold before the diskmaker does anything: it is alone on the node, and it has its records.

use lso_api::{Finding, Reason};
use lso_planner::Ledger;

use super::store::Store;
use super::{Manager, records_unusable, save, upstream};

impl Manager {
    pub(super) async fn ensure_preconditions(&mut self) -> Result<(), Finding> {
        self.ensure_alone()?;
        self.ensure_records().await
    }

    fn ensure_alone(&mut self) -> Result<(), Finding> {
        let process = || upstream::find_process(&self.node.host.roots().proc).map(|id| format!("process {id}"));
        let pod = self.observer.upstream_pod().map(|name| format!("pod {name}"));
        let found = if pod.is_none() && !self.upstream_is_gone { process() } else { pod };
        self.upstream_is_gone = found.is_none();
        found.map_or(Ok(()), |agent| {
            Err(Reason::UpstreamAgentRunning.because(format!("upstream's {agent} still runs on this node")))
        })
    }

    /// Loads the records, and rebuilds any that are lost from the copy in the report, before that is overwritten.
    async fn ensure_records(&mut self) -> Result<(), Finding> {
        if self.store.is_some() {
            return Ok(());
        }
        let (store, loaded) = Store::open(&self.settings.state_dir).await.map_err(records_unusable)?;
        let observed = &mut self.observed;
        (observed.ledger, observed.damaged_records) = (loaded.ledger, loaded.damaged);
        let mut copy = Ledger::from_report(&observed.report);
        copy.records.retain(|id, _| !loaded.ended.contains(id));
        self.ended = loaded.ended;
        for record in observed.ledger.lost_records(&copy, observed.machine.now) {
            tracing::warn!(record = record.id, disk = %record.identity, "rebuilding a record from the report");
            save(&store, observed, record).await.map_err(records_unusable)?;
        }
        if !loaded.has_pins && !copy.pins.is_empty() {
            store.save_pins(copy.pins.clone()).await.map_err(records_unusable)?;
            observed.ledger.pins = copy.pins;
        }
        self.store = Some(store);
        Ok(())
    }

    /// The mark of an ended record is needed only while the report has a copy of that record.
    pub(super) async fn clear_ended(&mut self) {
        let Some(store) = self.store.as_ref().filter(|_| !self.ended.is_empty()) else { return };
        let (records, copy) = (&self.observed.ledger.records, Ledger::from_report(&self.observed.report));
        for id in std::mem::take(&mut self.ended).into_iter().filter(|id| !records.contains_key(id)) {
            // A failure is tried again in the next pass.
            if copy.records.contains_key(&id) || store.clear_ended(&id).await.is_err() {
                self.ended.insert(id);
            }
        }
    }
}
