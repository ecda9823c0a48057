#!/usr/bin/env bash
# Installs shellcheck and promtool where they are missing.
set -euo pipefail

missing=()
for linter in shellcheck promtool; do command -v "$linter" >/dev/null || missing+=("$linter"); done
((${#missing[@]})) || exit 0
command -v apt-get >/dev/null || { echo "install these with your package manager, then try again: ${missing[*]}" >&2; exit 1; }
((EUID == 0)) || exec sudo "$0"

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends shellcheck

# Unpacked by hand, as installing its package would also start a Prometheus server. Newer releases package it apart.
if ! command -v promtool >/dev/null; then
  work=$(mktemp --directory)
  trap 'rm -r "$work"' EXIT
  cd "$work"
  apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
  dpkg-deb --extract ./*.deb .
  install usr/bin/promtool /usr/local/bin
fi
