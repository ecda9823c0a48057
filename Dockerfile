# `make image` builds the same root filesystem from the same recipe, with no container engine.

# Any Debian-based image with the Rust of Cargo.toml's rust-version.
ARG BUILDER_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=scratch

FROM ${BUILDER_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN make rootfs PROFILE=${PROFILE}

FROM ${BASE_IMAGE}
COPY --from=build /src/target/rootfs/ /
ENV PATH=/usr/sbin:/usr/bin
# Otherwise glibc keeps a heap for each thread that has probed or wiped a disk, with its buffers in it.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=131072
USER 65532:65532
ENTRYPOINT ["/usr/bin/local-storage-operator"]
