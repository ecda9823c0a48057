#!/usr/bin/env bash
# Packages the chart for a release, with the registry that its image was pushed to as the default.
set -euo pipefail

registry=${1:?usage: package.sh REGISTRY DESTINATION}
destination=${2:?usage: package.sh REGISTRY DESTINATION}

chart=$(mktemp --directory)
trap 'rm -r "$chart"' EXIT
cp -r "$(dirname "$0")/local-storage-operator/." "$chart"
sed --in-place "s|^  registry: localhost$|  registry: \"$registry\"|" "$chart/values.yaml"
helm package "$chart" --destination "$destination"
