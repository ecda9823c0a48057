#!/usr/bin/env bash
# Makes the kernel, the initial ramdisk and the root filesystem of the test bed's virtual node, unless the given
# directory has them already.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

out=${1:?usage: node-root.sh DIRECTORY}
here=$(dirname "$(realpath "$0")")
recipe=$(cat "$here"/*.sh | sha256sum)
"$here/install-tools.sh"
[[ $(cat "$out/recipe" 2>/dev/null) != "$recipe" ]] || exit 0

MODULES='virtio_pci virtio_blk crc32c_generic ext4' "$here/debian.sh" "$out" \
  busybox containerd containernetworking-plugins coreutils dash e2fsprogs fio kmod lvm2 mount runc \
  thin-provisioning-tools udev util-linux
# The rest are loaded when the kernel asks for them, as on a real node.
cp -a "$out/kernel/lib/modules" "$out/root/usr/lib/"
install "$here/node-init.sh" "$out/root/init"

mkdir -p "$out/ramdisk"/{bin,dev,root}
cp "$(command -v busybox)" "$out/ramdisk/bin/"
mv "$out/modules" "$out/ramdisk/"
install /dev/stdin "$out/ramdisk/init" <<'INIT'
#!/bin/busybox sh
for module in $(busybox cat /modules/order); do busybox insmod "/modules/$module"; done
busybox mount -t devtmpfs dev /dev
busybox mount -t ext4 /dev/vda /root
exec busybox switch_root /root /init
INIT
(cd "$out/ramdisk" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$out/initrd"
rm -rf "$out"/{kernel,ramdisk}
echo "$recipe" >"$out/recipe"
