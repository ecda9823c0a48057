//! Where a claim gets its directory, and how that grows.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn a_claim_goes_where_its_directory_is_or_else_where_most_room_is() {
    let mut observed = DirectoryState { orders: vec![order("1", "x", &BY_ANNOTATION)], ..node() };
    assert_eq!(summary(&observed), ["provision /b/x Offered"]);
    observed.has_setup_script = true;
    assert_eq!(summary(&observed), ["provision /b/x Scripted"]);
    survey(&mut observed, "/a").existing.insert("x".to_owned());
    assert_eq!(summary(&observed), ["provision /a/x Inherited"]);
}

#[test]
fn only_a_class_that_opts_in_runs_out_of_room() {
    let five = |parameters| DirectoryState {
        orders: ["1", "2", "3", "4", "5"].map(|uid| order(uid, "", parameters)).into(),
        ..node()
    };
    assert!(summary(&five(&[])).iter().all(|job| job.starts_with("provision /b/")));

    let mut strict = five(&[(REFUSE_OVERCOMMIT, "true")]);
    let bases = |observed: &DirectoryState| {
        Vec::from_iter(summary(observed).iter().map(|job| job.replace("provision ", "")[..2].to_owned()))
    };
    assert_eq!(bases(&strict), ["/b", "/b", "/a", "/a", "re"]);
    survey(&mut strict, "/a").device = 2;
    assert_eq!(bases(&strict), ["/b", "/b", "re", "re", "re"]);
}

#[test]
fn no_volume_is_made_on_a_filesystem_that_has_taken_anothers_place() {
    let mut observed = DirectoryState { orders: vec![order("1", "", &[("nodePath", "/b")])], ..node() };
    observed.remembered.insert("/b".to_owned(), "id/b".to_owned());
    survey(&mut observed, "/b").filesystem = None;
    assert_eq!(summary(&observed), ["refuse FilesystemChanged"]);

    observed.orders = vec![order("1", "", &[]), order("2", "may-be-on-b", &BY_ANNOTATION)];
    assert_eq!(summary(&observed), ["provision /a/pvc-1_shop_db Offered", "refuse FilesystemChanged"]);
    observed.replaced_filesystems.push("id/b".to_owned());
    assert_eq!(summary(&observed), ["provision /b/pvc-1_shop_db Offered", "provision /b/may-be-on-b Offered"]);
}

#[test]
fn a_directory_passes_only_from_a_retained_volume_to_a_claim_of_the_same_name() {
    let retained = |path| edited(sealed(path, Usage::Released), |it| it.deleted_on_release = false);
    let strangers = edited(retained("/b/x/y"), |it| it.claim = Some(ClaimRef::default()));
    for (old, directory, expected) in [
        (retained("/b/x/y"), "x/y", "provision /b/x/y Offered"),
        (retained("/b/x/y"), "x", "refuse DirectoryOverlap"),
        (retained("/b/x/y"), "x/y/z", "refuse DirectoryOverlap"),
        (strangers, "x/y", "refuse DirectoryOverlap"),
        (sealed("/b/x/y", Usage::Bound), "x/y", "refuse DirectoryOverlap"),
        (sealed("/b/x/y", Usage::Released), "x/y", "refuse DirectoryOverlap"),
    ] {
        let observed = DirectoryState { orders: vec![order("1", directory, &BY_ANNOTATION)], ..with_volume(old) };
        assert_eq!(summary(&observed)[0], expected, "{directory}");
    }
}

#[test]
fn a_draft_leads_on_from_a_crash_at_any_step() {
    let draft =
        Draft { base: "/a".to_owned(), directory: "x".to_owned(), content: Content::Offered, ..Draft::default() };
    let wanting = |directory| DirectoryState { orders: vec![order("old", directory, &BY_ANNOTATION)], ..node() };
    for (observed, expected) in [
        (wanting("x"), &["provision /a/x Offered"][..]),
        (wanting("y"), &["abandon /a/x"]),
        (node(), &["abandon /a/x"]),
        (with_volume(volume("/a/x", Usage::Reserved)), &[]),
        (with_volume(volume("/a/x", Usage::Bound)), &["seal /a"]),
        (with_volume(volume("/a/x", Usage::Released)), &["seal /a"]),
        (with_volume(sealed("/a/x", Usage::Released)), &["forget"]),
        (with_volume(sealed("/b/x", Usage::Bound)), &["abandon /a/x"]),
        (DirectoryState { neighbours: vec![Arc::new(volume("/a/x", Usage::Bound))], ..node() }, &["forget"]),
    ] {
        let observed = DirectoryState { drafts: [("pvc-old".to_owned(), draft.clone())].into(), ..observed };
        assert_eq!(summary(&observed), expected, "{observed:?}");
    }
}

#[test]
fn h52_a_volume_grows_unless_its_class_refuses_to_overcommit_and_it_does_not_fit() {
    for (is_strict, size, expected) in
        [(false, "500", "expand pvc-old"), (true, "90", "expand pvc-old"), (true, "91", "flag NoRoom")]
    {
        let volume =
            edited(Directory { requested_size: Some(size.to_owned()), ..sealed("/a/x", Usage::Bound) }, |it| {
                it.capacity = 40
            });
        let strict = is_strict.then(String::new).into_iter().collect();
        assert_eq!(summary(&DirectoryState { strict, ..with_volume(volume) }), [expected], "{size}");
    }
}

#[test]
fn a_base_whose_disk_is_not_mounted_or_that_has_no_inodes_is_passed_over() {
    let edits: [fn(&mut Survey); 2] =
        [|survey| survey.site.absent_mount = Some("/mnt".to_owned()), |survey| survey.inodes = 9];
    for edit in edits {
        let mut observed = DirectoryState { orders: vec![order("1", "", &[])], ..node() };
        edit(survey(&mut observed, "/b"));
        assert_eq!(summary(&observed), ["provision /a/pvc-1_shop_db Offered"]);
    }
}

#[test]
fn a_directory_is_the_same_by_way_of_any_base() {
    let with_b_at = |location: &str, mut observed: DirectoryState| {
        survey(&mut observed, "/a").site.location = Some("8:1/data".to_owned());
        survey(&mut observed, "/b").site.location = Some(location.to_owned());
        summary(&observed)
    };
    let by_way_of_b = [&BY_ANNOTATION[..], &[("nodePath", "/b")]].concat();
    let ordered =
        || DirectoryState { orders: vec![order("1", "x", &by_way_of_b)], ..with_volume(sealed("/a/x", Usage::Bound)) };
    assert_eq!(with_b_at("8:1/data", ordered()), ["refuse DirectoryOverlap"]);
    assert_eq!(with_b_at("8:2/data", ordered()), ["provision /b/x Offered"]);
    let released = || with_volume(sealed("/a/x", Usage::Released));
    assert_eq!(with_b_at("8:1/data/x/inner", released()), ["flag DirectoryOverlap"]);
    assert_eq!(with_b_at("8:1/data/xy", released()), ["delete /a/x"]);
}

#[test]
fn a_cordoned_or_failing_disk_gets_no_new_directory() {
    for (observed, expected) in [
        (on_disks(&["C"], "Warning", &[]), "provision /b/x Offered"),
        (on_disks(&["b"], "Good", &["B"]), "provision /a/x Offered"),
        (on_disks(&[], "Failing", &["C"]), "provision /a/x Offered"),
        (on_disks(&[], "Failing", &["B"]), "provision /b/x Offered"),
        (on_disks(&["A"], "Failing", &[]), "reschedule"),
    ] {
        assert_eq!(summary(&observed), [expected], "{:?}", observed.service);
    }
    let mut observed = on_disks(&["A", "B"], "Good", &[]);
    observed.orders[0].can_move = false;
    assert_eq!(summary(&observed), ["refuse Cordoned"]);
    observed.service.disks.clear();
    assert_eq!(summary(&observed), ["refuse Probing"]);
    survey(&mut observed, "/a").existing.insert("x".to_owned());
    assert_eq!(summary(&observed), ["provision /a/x Inherited"]);
}

#[test]
fn a_drafts_volume_that_is_being_deleted_is_sealed_only_if_our_finalizer_keeps_it() {
    for (finalizers, expected) in [(vec![FINALIZER.to_owned()], "seal /a"), (Vec::new(), "forget")] {
        let mut observed = with_volume(edited(volume("/a/x", Usage::Released), |it| {
            (it.deleting, it.finalizers) = (true, finalizers)
        }));
        let draft = Draft { base: "/a".to_owned(), directory: "x".to_owned(), ..Draft::default() };
        observed.drafts.insert("pvc-old".to_owned(), draft);
        assert_eq!(summary(&observed), [expected]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_tenants_ask_for_no_two_directories_overlap(
        wishes in prop::collection::vec("[xy](/[xy]){0,2}/?", 1..8),
    ) {
        let orders = wishes.iter().enumerate().map(|(uid, wish)| order(&uid.to_string(), wish, &BY_ANNOTATION));
        let observed = DirectoryState { orders: orders.collect(), ..with_volume(sealed("/b/x/y", Usage::Bound)) };
        let mut taken = vec!["/b/x/y".to_owned()];
        for job in plan(&observed).into_values() {
            if let Job::Provision { draft, .. } = job {
                prop_assert!(taken.iter().all(|path| !paths::overlap(path, &draft.path())));
                taken.push(draft.path());
            }
        }
    }
}
