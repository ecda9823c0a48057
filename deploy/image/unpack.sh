#!/usr/bin/env bash
# Unpacks LVM and smartmontools into the given directory, and installs only what they need. Installed themselves, they would
# act on this machine's disks. Run it as root, on Debian or a system like it.
set -euo pipefail

out=$(realpath --canonicalize-missing "${1:?usage: unpack.sh DIRECTORY}")
debs=$(mktemp -d)
trap 'rm -rf "$debs"' EXIT
cd "$debs"
export DEBIAN_FRONTEND=noninteractive

apt-get update -qq
apt-get download -qq -o "APT::Sandbox::User=$(id -un)" lvm2 smartmontools thin-provisioning-tools
for deb in *.deb; do
  apt-get satisfy -qq --yes --no-install-recommends "$(dpkg-deb --field "$deb" Depends)"
  dpkg-deb --extract "$deb" root
done
chown -R --reference="$(dirname "$out")" root
mv -T root "$out"
