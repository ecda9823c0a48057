//! A claim that was deleted by mistake comes back with its data.

use super::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn a_volume_is_restored_within_its_undo_window_and_erased_after_it() {
    let s = begin(Scenario::shared("pool-undo"), json!({"undoWindow": "24h"}));
    let volume = start_on(&s, HOME, "data", sized("300Mi"));
    s.exec("data", "echo rows >/data/file");
    s.release("data");
    s.await_undo_window(&volume);
    s.restore(&volume, "heir");
    assert_eq!(s.exec("heir", "cat /data/file"), "rows");

    s.patch(POOL, s.name(), json!({"spec": {"undoWindow": "2s"}}));
    let window = "local.storage.openshift.io/undo-window";
    let volume = s.await_object(PV, volume.name(), "to follow its pool", |volume| volume.annotation(window) == "2s");
    delete_volume(&s, &volume);
}
