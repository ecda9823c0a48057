#!/usr/bin/env bash
# Makes the virtual machine's kernel and root filesystem from Debian's packages. They are unpacked into the given
# directory, not installed: lvm2, mdadm and multipath-tools would act on this machine's disks.
set -euo pipefail

out=${1:?usage: root.sh DIRECTORY}
packages=(btrfs-progs busybox e2fsprogs fdisk kmod lvm2 mdadm multipath-tools udev util-linux xfsprogs)
modules=(virtio_pci virtio_blk virtio_scsi sd_mod ahci nvme loop zram dm_multipath dm_service_time raid1
  ext4 btrfs crc32c_generic)

rm -rf "$out"
mkdir -p "$out"/{debs/partial,lists/partial,kernel,root/usr/{bin,lib,lib64,sbin}}
out=$(realpath "$out")
# Lists of our own need no root, and with no package counted as installed apt fetches every dependency.
apt=(-qq -o Dir::State::status=/dev/null -o "Dir::State::lists=$out/lists" -o "Dir::Cache=$out"
  -o "Dir::Cache::archives=$out/debs" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
apt-get "${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
kernel=$(apt-cache "${apt[@]}" depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
[[ $kernel ]] || { echo "root.sh: apt knows no linux-image-amd64; these tests need Debian on x86_64" >&2; exit 1; }
(cd "$out/kernel" && apt-get "${apt[@]}" download "$kernel" && dpkg-deb --extract ./*.deb .)

for directory in bin lib lib64 sbin; do ln -s "usr/$directory" "$out/root/$directory"; done
for deb in "$out"/debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" |
    tar -x -C "$out/root" --keep-directory-symlink --exclude ./usr/share --exclude '*/gconv' --exclude '*/perl*'
done
# The tests assemble arrays, volume groups and multipath maps themselves, so that they can look before and after.
rm -f "$out"/root/usr/lib/udev/rules.d/{64-md-raid-assembly,69-lvm,60-multipath,60-kpartx,68-del-part-nodes}.rules

release=${kernel#linux-image-}
[[ -d $out/kernel/lib ]] || ln -s usr/lib "$out/kernel/lib"
depmod --basedir "$out/kernel" "$release"
mkdir "$out/root/modules"
# The checksum modules under arch/ need instructions that the emulated processor lacks.
modprobe --dirname "$out/kernel" --set-version "$release" --config /dev/null --show-depends --all "${modules[@]}" |
  awk '$1 == "insmod" && $2 !~ /\/arch\// && !seen[$2]++ {print $2}' | while read -r module; do
  cp "$module" "$out/root/modules/"
  basename "$module"
done >"$out/root/modules/order"

(cd "$out/root" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$out/root.cpio"
mv "$out/kernel/boot/vmlinuz-$release" "$out/vmlinuz"
rm -rf "$out"/{debs,lists,kernel,root} "$out"/*.bin
