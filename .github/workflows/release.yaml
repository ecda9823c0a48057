# Publishes a tag vX.Y.Z. It needs the variable REGISTRY (host/path), and the secrets REGISTRY_USER and REGISTRY_TOKEN.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      number: ${{ steps.check.outputs.number }}
    steps:
      - uses: actions/checkout@v4
      - id: check
        run: |
          number=${GITHUB_REF_NAME#v}
          grep --quiet --line-regexp --fixed-strings "version = \"$number\"" Cargo.toml ||
            { echo "the tag $GITHUB_REF_NAME is not the version in Cargo.toml" >&2; exit 1; }
          echo "number=$number" >>"$GITHUB_OUTPUT"

  # Built natively, as the image takes wipefs and its libraries from the builder.
  image:
    needs: version
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      IMAGE: ${{ vars.REGISTRY }}/local-storage-operator:${{ needs.version.outputs.number }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag "$IMAGE" .
      - env:
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  plugin:
    needs: version
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-22.04}
          - {platform: linux-arm64, runner: ubuntu-22.04-arm}
          - {platform: darwin-arm64, runner: macos-latest}
          - {platform: windows-amd64, runner: windows-latest}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - env:
          PLATFORM: ${{ matrix.platform }}
        run: |
          cargo install --locked --path crates/kubectl-plugin --root dist
          cp LICENSE dist/bin
          tar -czf "kubectl-local-storage-$PLATFORM.tar.gz" -C dist/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: plugin-${{ matrix.platform }}
          path: "*.tar.gz"

  publish:
    needs: [version, image, plugin]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: plugin-*
          merge-multiple: true
          path: dist
      - env:
          IMAGE: ${{ vars.REGISTRY }}/local-storage-operator:${{ needs.version.outputs.number }}
          USER_NAME: ${{ secrets.REGISTRY_USER }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$USER_NAME" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
          deploy/helm/package.sh "$REGISTRY" dist
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/* SHA256SUMS
