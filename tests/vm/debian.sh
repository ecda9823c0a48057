#!/usr/bin/env bash
# Unpacks Debian's packages into DIRECTORY/root, and its kernel into DIRECTORY/kernel and DIRECTORY/vmlinuz. They are not
# installed: lvm2, mdadm and multipath-tools would act on this machine's disks. MODULES, with what they need, are put in
# DIRECTORY/modules, with the order to load them in.
set -euo pipefail

out=${1:?usage: MODULES=names debian.sh DIRECTORY PACKAGE...}
read -ra modules <<<"${MODULES:?name the modules to load first}"

rm -rf "$out"
mkdir -p "$out"/{debs/partial,lists/partial,kernel,modules,root/usr/{bin,lib,lib64,sbin}}
out=$(realpath "$out")
# Lists of our own need no root, and with no package counted as installed apt fetches every dependency.
apt=(-qq -o Dir::State::status=/dev/null -o "Dir::State::lists=$out/lists" -o "Dir::Cache=$out"
  -o "Dir::Cache::archives=$out/debs" -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
apt-get "${apt[@]}" update
apt-get "${apt[@]}" install --yes --download-only --no-install-recommends "${@:2}"
kernel=$(apt-cache "${apt[@]}" depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
[[ $kernel ]] || { echo "debian.sh: apt knows no linux-image-amd64; these tests need Debian on x86_64" >&2; exit 1; }
(cd "$out/kernel" && apt-get "${apt[@]}" download "$kernel" && dpkg-deb --extract ./*.deb .)

for directory in bin lib lib64 sbin; do ln -s "usr/$directory" "$out/root/$directory"; done
for deb in "$out"/debs/*.deb; do
  dpkg-deb --fsys-tarfile "$deb" |
    tar -x -C "$out/root" --keep-directory-symlink --exclude ./usr/share --exclude '*/gconv' --exclude '*/perl*'
done

release=${kernel#linux-image-}
[[ -d $out/kernel/lib ]] || ln -s usr/lib "$out/kernel/lib"
depmod --basedir "$out/kernel" "$release"
# The checksum modules under arch/ need instructions that the emulated processor lacks.
modprobe --dirname "$out/kernel" --set-version "$release" --config /dev/null --show-depends --all "${modules[@]}" |
  awk '$1 == "insmod" && $2 !~ /\/arch\// && !seen[$2]++ {print $2}' | while read -r module; do
  cp "$module" "$out/modules/"
  basename "$module"
done >"$out/modules/order"
cp "$out/kernel/boot/vmlinuz-$release" "$out/vmlinuz"
rm -rf "$out"/{debs,lists} "$out"/*.bin
