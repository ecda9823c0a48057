//! Growing a volume. Where the new space has to be zeroed first, the volume is unlocked meanwhile, so its pod can restart.

use lso_pools_transfer::Target;
use lso_runtime::CancellationToken;

use super::{Volume, Volumes};
use crate::Error;
use crate::transfers::{Order, Sources};

impl Volumes {
    /// Grows the volume and, if it is in use, its device and filesystem. It goes by the ledger.
    pub async fn grow(&self, volume: &mut Volume, size: u64, unwanted: &CancellationToken) -> Result<(), Error> {
        volume.record.check_length()?;
        if size > volume.record.request.size {
            let _only_growth = self.locks.try_lock(&format!("growth {}", volume.record.id)).ok_or(Error::Stale)?;
            self.with_certain_room(&[&volume.entry.key.pool], || volume.entry.promise_growth(size, self.clock.now()))
                .await?;
            if let Err(error) = self.allocate_growth(volume, size, unwanted).await {
                return volume.in_store(|store, record| store.cancel_growth(&record.id)).await.and(Err(error));
            }
            volume.update(|record| record.request.size = size).await?;
        }
        volume.follow_size().await
    }

    async fn allocate_growth(&self, volume: &mut Volume, size: u64, unwanted: &CancellationToken) -> Result<(), Error> {
        if let Some(target) = volume.in_store(move |store, record| store.begin_growth(&record.id, size)).await? {
            self.zero_growth(volume, target, unwanted).await?;
        }
        let mut grown = volume.record.clone();
        grown.request.size = size;
        volume.in_store(move |store, _| store.allocate(&grown)).await
    }

    async fn zero_growth(
        &self,
        volume: &mut Volume,
        target: Target,
        unwanted: &CancellationToken,
    ) -> Result<(), Error> {
        let destinations = vec![volume.destination(target, 0).await?];
        let names = [volume.record.request.name.clone()];
        let _shown = self.transfers.show(&names[0]);
        let store = volume.entry.key.clone();
        let order = Order { destinations, store, priority: None, is_urgent: false, unwanted: unwanted.clone() };
        let zeroing = self.transfer_named(Sources::Ids(Vec::new()), order, &names, &mut []);
        let zeroed = volume.lock.shared_during(zeroing).await;
        volume.detach_if_due().await;
        zeroed.and(volume.read_again().await)?;
        // It may have been handed over meanwhile.
        if volume.record.is_complete() { Ok(()) } else { Err(Error::Stale) }
    }
}
