//! What the node reports.

use super::*;

#[test]
fn any_job_that_fails_for_ten_seconds_is_a_trouble_until_it_succeeds_or_is_dropped() {
    let at = |second| k8s_openapi::jiff::Timestamp::from_second(second).unwrap();
    let released = Arc::new(sealed("/a/x", Usage::Released));
    let deletion = Job::Delete { seal: Seal::default(), volume: released };
    for (job, claim, reason) in
        [(Job::Forget, None, "ProvisioningFailed"), (deletion, Some("shop/db"), "VolumeFailedDelete")]
    {
        let (plan, mut failures) = (Plan::from([("pv".to_owned(), job)]), Failures::default());
        let mut after = |error: Option<&str>, second, plan: &Plan| {
            failures.note("pv", error.map(str::to_owned), at(second));
            troubles(&node(), plan, &failures.lasting(plan)).remove("pv")
        };
        assert_eq!([after(Some("a"), 0, &plan), after(Some("b"), 9, &plan)], [None, None]);
        let trouble = after(Some("c"), 10, &plan).unwrap();
        assert_eq!((trouble.claim.as_deref(), trouble.finding.to_string()), (claim, format!("{reason}: c")));
        assert_eq!([after(None, 11, &plan), after(Some("d"), 12, &plan)], [None, None]);
        assert_eq!([after(Some("e"), 30, &Plan::new()), after(Some("f"), 31, &plan)], [None, None]);
    }
}

#[test]
fn a_claim_that_is_sent_back_stays_a_trouble_for_as_long_as_it_waits() {
    let report = |observed: &DirectoryState| troubles(observed, &plan(observed), &BTreeMap::new());
    let mut observed = on_disks(&["A", "B"], "Good", &[]);
    let sent_back = report(&observed);
    assert_eq!(sent_back["pvc-1"].finding.reason, lso_api::Reason::Cordoned);
    observed.reported = Some(sent_back.clone());
    observed.waiting.insert("pvc-1".to_owned());
    assert_eq!(report(&DirectoryState { service: Service::default(), ..observed.clone() }), BTreeMap::new());
    observed.orders.clear();
    assert_eq!(report(&observed), sent_back);
    observed.waiting.clear();
    assert_eq!(report(&observed), BTreeMap::new());
}
