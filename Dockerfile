# One image for every service of docker-compose.yml. BASE is any Debian from 12 on.
ARG BASE=debian:bookworm-slim

FROM $BASE AS build
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        gcc libc6-dev meson ninja-build pkgconf \
        libcjson-dev liblmdb-dev libmicrohttpd-dev libpq-dev libxxhash-dev libzmq3-dev >/dev/null
COPY . /source
RUN meson setup /build /source --libdir=lib -Ddebug=false -Dpostgres=enabled -Dtests=disabled \
    && ninja -C /build product examples/shop >/dev/null \
    && meson install -C /build --no-rebuild --quiet --destdir /staged \
    && install /build/examples/shop /staged/usr/local/bin

FROM $BASE
# Debian's packages would leave a database and a private key in the image.
RUN mkdir /etc/postgresql-common \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o Dpkg::Options::=--force-confold \
        curl postgresql libcjson1 liblmdb0 libmicrohttpd12 libzmq5 >/dev/null \
    && rm -rf /etc/ssl/private/* /var/cache/apt/archives/*.deb /var/lib/apt/lists/*
RUN ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin

# A new volume takes the owner of the directory that it is mounted on.
RUN useradd --uid 10001 --no-create-home tierce \
    && install -d -o tierce -g tierce -m 700 /data /run/tierce \
        /secrets/broker /secrets/postgres /secrets/bridge /secrets/host-a /secrets/host-b
COPY --from=build /staged /
COPY examples/shop.sql packaging/compose /opt/shop/
RUN ldconfig && chmod -R a+rX /opt/shop
USER 10001:10001
CMD ["tierce", "--help"]
