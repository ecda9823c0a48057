//! What only a volume in a file needs.

use super::*;

#[test]
#[ignore = "needs the test bed: make test"]
fn neither_a_discard_nor_a_neighbour_takes_reserved_space() {
    let s = begin(Scenario::shared("pool-reserved"), json!({}));
    let (files, block) = (start_on(&s, NODE1, "files", sized("300Mi")), start_on(&s, NODE1, "block", raw("64Mi")));
    // Discards would give the reserved space back, for the neighbour to take.
    let [mounted, device] = [&files, &block].map(|volume| s.on(NODE1, &find_device(volume)));
    for discard in [format!("blkdiscard --force {device}"), format!("fstrim $(findmnt -fno TARGET {mounted})")] {
        s.on(NODE1, &format!("{discard} 2>&1 | grep -i 'not supported'"));
    }
    s.on(NODE1, &format!("cd {}; fallocate -l 2G neighbour || ! cat /dev/zero >rest", s.pool_path("a")));
    s.exec("files", "dd if=/dev/zero of=/data/all bs=1M count=200 conv=fsync");
    s.exec("block", "dd if=/dev/urandom of=/dev/data bs=1M count=64 conv=fsync");
    assert_eq!(s.get(POOL, s.name())["status"]["nodes"], 2);

    // Deleting needs no free space.
    delete_volume(&s, &files);
    delete_volume(&s, &block);
}

#[test]
#[ignore = "needs the test bed: make test"]
fn a_raw_volume_that_is_being_written_is_cloned_at_once_where_blocks_can_be_shared() {
    let s = Scenario::shared("pool-reflink");
    s.mount_for_pool(NODE1, "a", 2 * GIB, "xfs");
    s.apply_pool(json!({"overcommitRatio": 2}));
    s.await_available(POOL, s.name());
    start_on(&s, NODE1, "source", raw("256Mi"));
    let sum = "dd if=/dev/data bs=1M skip=1 count=100 | md5sum";
    let expected = s.exec("source", &format!("dd if=/dev/urandom of=/dev/data bs=1M count=101 conv=fsync; {sum}"));
    s.exec("source", "while dd if=/dev/urandom of=/dev/data bs=4k count=1 conv=fsync; do :; done >/dev/null 2>&1 &");

    start_on(&s, NODE1, "clone", copy_of("source", raw("256Mi")));
    assert_eq!(s.exec("clone", sum), expected);
    s.on(NODE1, &format!("test $(df -m --output=used {} | tail -n 1) -lt 190", s.pool_path("a")));
}
