#!/bin/sh
# Makes whichever keys and passwords are missing, and hands each service those that it needs.
set -eu
umask 077
cd /secrets

for service in broker bridge host-a host-b; do
    [ -s $service/key ] || tierce keygen $service/key
done
for token in broker/token postgres/bridge-password postgres/shop-password; do
    [ -s $token ] || tierce keygen --token $token
done

# Usage: admit SERVICE DATABASE_USER
admit() {
    cp broker/key.pub "$1/broker.pub"
    echo "postgres:5432:shop:$2:$(cat "postgres/$2-password")" >"$1/pgpass"
    cat "$1/key.pub"
}

{
    admit bridge bridge
    admit host-a shop
    admit host-b shop
} >broker/allowed
