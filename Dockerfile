# PostgreSQL with pg_enn installed:  docker build --build-arg BASE=postgres:17 -t pg_enn .
# BASE is an official image that is based on Debian. To skip the compilation, name a folder that has the
# package of `make deb`:  --build-context package=target/package
ARG BASE=postgres:18
ARG RUST=rust:1.95-slim

FROM $RUST AS rust

FROM $BASE AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
COPY . /src
WORKDIR /src
# pgrx formats its bindings, and the image of Rust has no rustfmt.
RUN scripts/setup && RUSTFMT=true make deb

FROM scratch AS package
COPY --from=build /src/target/package/*.deb /

FROM $BASE
RUN --mount=type=bind,from=package,target=/package \
    apt-get update && \
    apt-get install --yes --no-install-recommends \
        /package/postgresql-"$PG_MAJOR"-pg-enn_*_"$(dpkg --print-architecture)".deb && \
    rm -rf /var/lib/apt/lists/*
