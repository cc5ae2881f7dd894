# From the repository's root: docker build --file docker/Dockerfile --tag payonce .
FROM rust:1.100-slim-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make pkg-config libssl-dev zlib1g-dev
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --bin payonce \
    && install --strip target/release/payonce /payonce

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin payonce \
    && install --directory --owner payonce --group payonce /var/lib/payonce
COPY --from=build /payonce /usr/local/bin/payonce
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/payonce
EXPOSE 9464
ENTRYPOINT ["payonce"]
CMD ["run"]
