#!/usr/bin/env bash
# Installs what it takes to make and run a virtual machine.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

command -v apt-get >/dev/null || { echo 'The tests in a virtual machine need Debian on x86_64' >&2; exit 1; }
missing=() as_root=()
for tool in qemu-system-x86_64=qemu-system-x86 cpio=cpio depmod=kmod strip=binutils; do
  command -v "${tool%=*}" >/dev/null || missing+=("${tool#*=}")
done
((${#missing[@]})) || exit 0
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
