//! StorageClasses: ours, and the user's.

use lso_tests::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn our_class_is_repaired_and_goes_only_with_its_last_user() {
    let s = Scenario::shared("our-class");
    s.apply_set(json!({}));
    let class = s.await_object(CLASS, s.name(), "to exist", |_| true);
    assert_eq!(class["provisioner"], "kubernetes.io/no-provisioner");
    assert_eq!(class["volumeBindingMode"], "WaitForFirstConsumer");
    assert_eq!(class["reclaimPolicy"], "Delete");
    assert_eq!(class.label("local.storage.openshift.io/owner-kind"), "LocalVolumeSet");
    assert_eq!(class.label("local.storage.openshift.io/owner-name"), s.name());

    s.delete(CLASS, s.name());
    let class = s.await_object(CLASS, s.name(), "to be made again", |new| new.uid() != class.uid());

    let second = s.named("second");
    s.apply_set_named(&second, json!({"storageClassName": s.name()}));
    s.await_available(SET, &second);
    s.remove(SET, s.name());
    s.await_next_pass();
    assert_eq!(s.get(CLASS, s.name()).uid(), class.uid());
    s.remove(SET, &second);
    s.await_gone(CLASS, s.name());
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_class_that_the_user_made_keeps_its_settings_and_outlives_the_set() {
    let s = Scenario::shared("own-class");
    let made = s.create_class(json!({
        "metadata": {"annotations": {"team": "databases"}},
        "reclaimPolicy": "Retain",
        "mountOptions": ["noatime"],
        "allowedTopologies": [{"matchLabelExpressions": [{"key": "kubernetes.io/hostname", "values": [NODE1]}]}],
    }));
    let disk = s.plug(NODE1, s.disk("a"));
    s.apply_set(json!({}));
    let volume = s.await_volume(&disk);
    assert_eq!(volume["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert_eq!(volume["spec"]["mountOptions"], json!(["noatime"]));

    s.remove(SET, s.name());
    s.await_next_pass();
    let class = s.get(CLASS, s.name());
    assert_eq!((class.uid(), class.annotation("team")), (made.uid(), "databases"));
    for setting in ["reclaimPolicy", "mountOptions", "allowedTopologies", "volumeBindingMode"] {
        assert_eq!(class[setting], made[setting], "{setting}");
    }
}
