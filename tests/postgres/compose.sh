#!/usr/bin/env bash
# Runs docker-compose.yml as a project of its own, on free ports, and checks that an UPDATE shows on
# both hosts through restarts and with a host cut off. It removes that project's containers,
# networks and volumes, and keeps the images for next time.
#
# TIERCE_BASE names the base image. Without it, one is made with mmdebstrap from this machine's apt
# sources, so no image registry is needed.
set -euo pipefail
cd "$(dirname "$0")/../.."

skip() {
    echo "Skipped: $1."
    exit 0
}

docker info &>/dev/null || skip "Docker is not running here"
tool=(docker compose)
docker compose version &>/dev/null || tool=(docker-compose)
"${tool[@]}" version &>/dev/null || skip "Docker Compose is not installed"

export COMPOSE_PROJECT_NAME=tierce-check-$$ TIERCE_PORT_A='' TIERCE_PORT_B='' TIERCE_PORT_BROKER=''
export COMPOSE_HTTP_TIMEOUT=300
services=(broker postgres bridge host-a host-b)
max_staleness_s=5
scratch=$(mktemp -d)

# Shows the output only if it fails.
compose() {
    "${tool[@]}" "$@" &>"$scratch/output" || { cat "$scratch/output" >&2; return 1; }
}

clean_up() {
    (($? == 0)) || "${tool[@]}" logs --no-color --tail 30 >&2 || true
    compose down --volumes
    rm -rf "$scratch"
}
trap clean_up EXIT

step() {
    printf '%4ds  %s\n' $SECONDS "$1"
}

fail() {
    echo "Failed: $1" >&2
    exit 1
}

eventually() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep 0.2
    done
}

make_base() {
    export TIERCE_BASE=tierce-base
    ! docker image inspect $TIERCE_BASE &>/dev/null || return 0
    step "Making a base image with mmdebstrap"
    ./run install-packages mmdebstrap
    # shellcheck disable=SC2016 # These are apt's variables.
    apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
        sort -u >"$scratch/sources.list"
    [[ -s $scratch/sources.list ]] || fail "apt knows no Debian archive; set TIERCE_BASE"
    apt-config dump | sed -nE '/^Acquire::(Check-|https?::)/p' >"$scratch/apt.conf"
    mmdebstrap --quiet --variant=apt --aptopt="$scratch/apt.conf" \
        "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$scratch/base.tar" \
        "$scratch/sources.list"
    docker import "$scratch/base.tar" $TIERCE_BASE >/dev/null
}

# ---- Looking at the services ----

declare -A container

inspect() {
    docker inspect --format "$2" "${container[$1]}"
}

start() {
    compose up --detach
    for service in "${services[@]}"; do
        container[$service]=$("${tool[@]}" ps -q "$service")
    done
    for service in "${services[@]}"; do
        eventually is healthy "$service"
    done
}

is() {
    [[ $(inspect "$2" '{{.State.Health.Status}}') == "$1" ]]
}

# Usage: ask SERVICE PORT PATH [CURL_OPTION...]
ask() {
    curl --silent --noproxy '*' --max-time 10 "${@:4}" \
        "http://$(docker port "${container[$1]}" "$2")$3"
}

set_price() {
    docker exec "${container[postgres]}" psql -qc "UPDATE products SET price = $1 WHERE id = 1"
}

shows() {
    [[ $(ask "$1" 8080 /products/1) == *"\"price\":$2}" ]]
}

has_cached() {
    [[ $(ask "$1" 8080 /products/1 --include) == *"X-Tier: l"*"\"price\":$2}" ]]
}

both_cache() {
    eventually has_cached host-a "$1"
    eventually has_cached host-b "$1"
}

# The cache has no TTL, so while the hosts hold leases only an event can make this true.
change_reaches_both() {
    set_price "$1"
    both_cache "$1"
}

holds_lease() {
    ask broker 7483 /metrics --header "Authorization: Bearer $token" |
        grep -E "^tierce_broker_host_lease_seconds\{.*\"$1\".*\} 0*[1-9]" >/dev/null
}

lacks_lease() {
    ! holds_lease "$1"
}

# ---- The checks ----

./run install-packages curl
[[ ${TIERCE_BASE:-} ]] || make_base
step "Building the image"
compose build
step "Starting"
start
token=$(docker exec "${container[broker]}" cat /run/tierce/token)

step "No service is root, ports are on loopback, and the broker wants a key or a token"
for service in "${services[@]}"; do
    [[ $(docker exec "${container[$service]}" id -u) != 0 ]] || fail "$service runs as root"
    [[ -z $(docker port "${container[$service]}" | sed '/-> 127\.0\.0\.1:/d') ]] ||
        fail "$service has a port beyond loopback"
done
publish=(docker exec "${container[host-a]}" tierce publish --broker tcp://broker:7480 test '{}')
"${publish[@]}" --key-file /run/tierce/key --broker-key-file /run/tierce/broker.pub
! "${publish[@]}" --timeout 1s 2>/dev/null || fail "the broker took an event with no key"
[[ $(ask broker 7483 /status --include) == *" 401 "* ]] || fail "the broker wants no token"

step "An UPDATE shows on both hosts"
both_cache 30
change_reaches_both 31

step "So does one made while the broker is down"
compose kill broker
set_price 32
compose start broker
eventually holds_lease host-a
eventually holds_lease host-b
eventually is healthy bridge
both_cache 32
change_reaches_both 33

step "And one made while the bridge is down and PostgreSQL is about to crash"
compose stop bridge
[[ $(inspect bridge '{{.State.ExitCode}}') == 0 ]] || fail "the bridge did not stop cleanly"
set_price 34
has_cached host-a 33 || fail "host-a was not serving from its cache"
compose kill postgres
compose start postgres bridge
both_cache 34

step "A host that is cut off from the broker drops the old price within max_staleness"
docker network disconnect "${COMPOSE_PROJECT_NAME}_bus" "${container[host-b]}"
set_price 35
eventually has_cached host-a 35
sleep $max_staleness_s
for _ in {1..20}; do
    shows host-b 35 || fail "host-b did not show the new price"
done

step "It catches up once it is back"
eventually lacks_lease host-b
set_price 36
docker network connect "${COMPOSE_PROJECT_NAME}_bus" "${container[host-b]}"
eventually holds_lease host-b
both_cache 36
change_reaches_both 37

step "The data and the secrets outlast the containers"
compose down
start
[[ $(docker exec "${container[broker]}" cat /run/tierce/token) == "$token" ]] ||
    fail "the secrets were made again"
both_cache 37
change_reaches_both 38
step "Passed"
