#!/usr/bin/env bash
# Packs a root filesystem as a one-layer image archive that containerd, Docker and Podman load.
# The same files give the same archive. CONFIG is the image's runtime settings, as a JSON object.
set -euo pipefail

usage='usage: pack.sh ROOTFS ARCHIVE TAG CONFIG'
rootfs=${1:?$usage} archive=${2:?$usage} tag=${3:?$usage} config=${4:?$usage}

case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) architecture=$(uname -m) ;;
esac

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u+w,go=rX "$@"; }

pack --directory "$rootfs" --file "$work/layer.tar" .
digest=$(sha256sum <"$work/layer.tar")
cat >"$work/config.json" <<JSON
{"architecture": "$architecture", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}}
JSON
echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tag\"], \"Layers\": [\"layer.tar\"]}]" >"$work/manifest.json"
pack --directory "$work" config.json layer.tar manifest.json >"$archive"
