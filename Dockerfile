# docs/install.md says how to run it, and what containers do to io_uring.
FROM rust:1-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package treering

FROM debian:bookworm-slim
RUN groupadd --gid 2181 treering \
    && useradd --uid 2181 --gid 2181 --home-dir /var/lib/treering --shell /usr/sbin/nologin treering \
    && install -d -o treering -g treering -m 700 /var/lib/treering
COPY --from=build /src/target/release/treering /usr/local/bin/
COPY packaging/container.cfg /etc/treering/zoo.cfg
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/treering/
USER 2181:2181
WORKDIR /var/lib/treering
VOLUME /var/lib/treering
EXPOSE 2181
ENTRYPOINT ["treering"]
CMD ["serve", "--config", "/etc/treering/zoo.cfg"]
