#!/bin/sh
# Runs PostgreSQL. The first start sets the database up aside, so that one cut short leaves nothing.
set -eu

if [ ! -d "$PGDATA" ]; then
    draft=$PGDATA.draft
    rm -rf "$draft"
    initdb -D "$draft" --encoding UTF8 --auth-local peer --auth-host scram-sha-256 >/dev/null
    echo 'host shop bridge,shop all scram-sha-256' >>"$draft/pg_hba.conf"
    pg_ctl start -D "$draft" --silent -o "-k $PGHOST -h ''"
    createdb shop
    tierce bridge postgres --print-sql --table products --column id --topic product:changed |
        psql --quiet -v ON_ERROR_STOP=1 -f /opt/shop/shop.sql -f - -f /opt/shop/users.sql
    pg_ctl stop -D "$draft" --silent
    mv "$draft" "$PGDATA"
fi

# After a crash, the process id in this file may well be in use again.
rm -f "$PGDATA/postmaster.pid"
exec postgres -k "$PGHOST" -h '*'
