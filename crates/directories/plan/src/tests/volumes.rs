//! Which PVs are sealed, deleted or held.

use super::*;

#[test]
fn a_directory_is_not_deleted_within_its_undo_window() {
    use lso_api::undo::{UndoState::*, UndoWindow};
    for (undo, of_class, deleting, expected) in [
        (Unset, "", false, "delete /a/x"),
        (Unset, "1h", false, ""),
        (Unset, "a typo", false, ""),
        (Open, "", false, ""),
        (Open, "", true, "let go"),
        (Unset, "1h", true, "let go"),
        (Unset, "", true, "delete /a/x"),
        (Ended, "1h", false, "delete /a/x"),
    ] {
        let mut observed =
            with_volume(edited(Directory { undo, ..sealed("/a/x", Usage::Released) }, |it| it.deleting = deleting));
        observed.undo_windows.insert(String::new(), UndoWindow::new(of_class));
        assert_eq!(summary(&observed).concat(), expected, "{undo:?} {of_class:?} {deleting}");
    }
}

#[test]
fn seals_know_the_filesystem_when_the_records_are_lost_and_no_deletion_is_called_done() {
    let mut observed = DirectoryState {
        orders: vec![order("1", "", &[("nodePath", "/a")])],
        ..with_volume(sealed("/a/x", Usage::Released))
    };
    survey(&mut observed, "/a").filesystem = None;
    assert_eq!(summary(&observed), ["refuse FilesystemChanged", "flag FilesystemChanged"]);
}

#[test]
fn each_volume_is_sealed_deleted_or_held() {
    use Usage::{Bound, Free, Released};
    let confirmed = |volume| Directory { deletion_confirmed: true, ..volume };
    for (volume, expected) in [
        (volume("/a/pvc-old_shop_db", Bound), &["seal /a"][..]),
        (volume("/a/pvc-old", Bound), &["seal /a"]),
        (volume("/a/shop/db", Bound), &["seal /a"]),
        (volume("/a/pvc-older", Bound), &["flag ForeignDirectory"]),
        (volume("/a/pvc-old", Free), &[]),
        (volume("/a/pvc-old", Released), &["flag UnknownRelease"]),
        (confirmed(volume("/a/any", Released)), &["seal /a"]),
        (confirmed(volume("/b/pvc-old", Released)), &["flag DirectoryMissing"]),
        (confirmed(volume("/etc/pvc-old", Released)), &["flag OutsideBases"]),
        (confirmed(volume("/a", Released)), &["flag OutsideBases"]),
        (sealed("/a/x", Bound), &[]),
        (sealed("/a/x", Released), &["delete /a/x"]),
        (sealed("/c/x", Released), &["flag OutsideBases"]),
        (Directory { path: "/etc".to_owned(), ..sealed("/a/x", Released) }, &["flag OutsideBases"]),
        (edited(sealed("/a/x", Released), |it| it.deleted_on_release = false), &[]),
        (edited(sealed("/a/x", Released), |it| (it.deleting, it.finalizers) = (true, Vec::new())), &[]),
        (Directory { problem: Some("fixed".to_owned()), ..sealed("/a/x", Bound) }, &["unflag"]),
    ] {
        assert_eq!(summary(&with_volume(volume.clone())), expected, "{volume:?}");
    }
}

#[test]
fn a_base_that_has_left_the_config_still_has_its_volumes_deleted_but_adopts_none() {
    let retired = |volume| DirectoryState { configured: ["/b".to_owned()].into(), ..with_volume(volume) };
    assert_eq!(summary(&retired(sealed("/a/x", Usage::Released))), ["delete /a/x"]);
    assert_eq!(summary(&retired(volume("/a/pvc-old", Usage::Bound))), ["flag OutsideBases"]);
}

#[test]
fn a_directory_that_holds_another_volume_or_a_base_is_kept_and_that_is_said_once() {
    let mut with_base = with_volume(sealed("/a/x", Usage::Released));
    with_base.configured.insert("/a/x/base".to_owned());
    assert_eq!(summary(&with_base), ["flag DirectoryOverlap"]);

    let mut observed = with_volume(sealed("/a/x", Usage::Released));
    observed.neighbours.push(Arc::new(edited(sealed("/a/x/y", Usage::Bound), |it| it.name = "inner".to_owned())));
    let Job::Flag { finding: Some(finding), .. } = &plan(&observed)["pvc-old"] else { panic!("no flag") };
    Arc::make_mut(&mut observed.volumes[0]).problem = Some(finding.to_string());
    assert_eq!(plan(&observed), Plan::new());
}

#[test]
fn h38_a_volume_that_is_deleted_before_its_claim_is_deleted_with_it_or_keeps_the_next_claim_out() {
    let deleting = |usage| edited(sealed("/a/shop/db", usage), |it| it.deleting = true);
    let retained = edited(deleting(Usage::Released), |it| it.deleted_on_release = false);
    assert_eq!(summary(&with_volume(deleting(Usage::Bound))), [""; 0]);
    assert_eq!(summary(&with_volume(deleting(Usage::Released))), ["delete /a/shop/db"]);
    assert_eq!(summary(&with_volume(retained.clone())), ["let go"]);
    let mut unmounted = with_volume(deleting(Usage::Released));
    survey(&mut unmounted, "/a").filesystem = None;
    assert_eq!(summary(&unmounted), ["let go"]);

    let orders = || vec![order("new", "shop/db", &BY_ANNOTATION)];
    let after = |volume| DirectoryState { volumes: Vec::new(), orders: orders(), ..with_volume(volume) };
    assert_eq!(summary(&after(retained)), ["provision /a/shop/db Inherited", "drop record"]);
    let mut vanished = after(deleting(Usage::Bound));
    assert_eq!(summary(&vanished), ["refuse VolumeVanished"]);
    survey(&mut vanished, "/a").existing.clear();
    assert_eq!(summary(&vanished), ["provision /b/shop/db Offered", "drop record"]);
}

#[test]
fn h54_a_seal_and_a_record_restore_each_other() {
    let whole = Directory { provisioner: Some("ours".to_owned()), ..sealed("/a/photos", Usage::Bound) };
    let stored = with_volume(whole.clone());
    let now = |volume| summary(&DirectoryState { volumes: vec![Arc::new(volume)], ..stored.clone() });
    for stripped in [
        Directory { seal: None, provisioner: None, ..whole.clone() },
        Directory { provisioner: None, ..whole.clone() },
        edited(whole.clone(), |it| it.finalizers = Vec::new()),
    ] {
        assert_eq!(now(stripped), [r#"restore Some("ours")"#]);
    }
    assert_eq!(
        now(edited(Directory { seal: None, ..whole }, |it| it.uid = "restored".to_owned())),
        ["flag ForeignDirectory"]
    );
    assert_eq!(summary(&DirectoryState { records: BTreeMap::new(), ..stored }), ["remember"]);
}

#[test]
fn h42_each_shared_base_is_marked_and_its_id_told_once() {
    let mut observed = DirectoryState { shared: ["/a".to_owned(), "/b".to_owned()].into(), ..node() };
    survey(&mut observed, "/b").filesystem = None;
    assert_eq!(summary(&observed), [r#"tell {"/a": Some("id/a"), "/b": None}"#]);
    observed.shared.remove("/b");
    observed.told.insert("/a".to_owned(), "id/a".to_owned());
    assert_eq!(summary(&observed), [""; 0]);
}

#[test]
fn a_volume_on_a_disk_of_its_own_must_exist_unless_its_base_is_emptied_at_boot() {
    for (is_on_own_disk, is_shared, replaced, expected) in
        [(false, false, "", false), (true, false, "id", true), (false, true, "", true), (true, false, "any", false)]
    {
        let mut observed = DirectoryState { orders: vec![order("1", "", &[])], ..node() };
        survey(&mut observed, "/b").site.is_on_own_disk = is_on_own_disk;
        observed.shared.extend(is_shared.then(|| "/b".to_owned()));
        observed.replaced_filesystems.push(replaced.to_owned());
        assert!(matches!(plan(&observed)["pvc-1"], Job::Provision { must_exist, .. } if must_exist == expected));
    }
}

#[test]
fn a_base_that_does_not_answer_holds_up_a_deletion_and_flags_no_volume_in_use() {
    for (usage, expected) in [(Usage::Bound, ""), (Usage::Released, "flag BaseUnusable")] {
        let mut observed = with_volume(sealed("/a/x", usage));
        observed.surveys.insert("/a".to_owned(), Err("/a does not answer".to_owned()));
        assert_eq!(summary(&observed).concat(), expected);
    }
}
