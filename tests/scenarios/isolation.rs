//! What makes it safe to run an agent on the test bed at all.

use lso_tests::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn a_node_reaches_no_block_device_and_no_file_but_its_own() {
    let s = Scenario::exclusive("isolation");
    let disk = s.plug(NODE1, s.disk("a"));
    let devices = |node| s.on(node, "find /dev -type b -o -name loop-control");
    assert_eq!((devices(NODE1), devices(NODE2)), (disk.device_path(), String::new()));

    let file = format!("/opt/{}", s.name());
    s.on(NODE1, &format!("touch {file}"));
    s.on(NODE2, &format!("test ! -e {file}; test ! -w /usr"));
    assert!(!std::path::Path::new(&file).exists());
}
