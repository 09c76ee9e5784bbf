FROM rust:1.95-slim-trixie AS build
# jemalloc is built with make.
RUN apt-get update && apt-get install -y --no-install-recommends make && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin xrill

FROM debian:trixie-slim
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin xrill \
    && install -d -o xrill -g xrill /data
COPY --from=build /src/target/release/xrill /usr/local/bin/xrill
COPY config/docker.toml /etc/xrill/docker.toml
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 6379
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m CMD ["xrill", "ping"]
# The file is part of the entry point, so that adding a flag does not turn persistence off.
ENTRYPOINT ["xrill", "/etc/xrill/docker.toml"]
