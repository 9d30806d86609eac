#!/bin/sh
# Usage: publish.sh http://127.0.0.1:7483 TOPIC JSON
curl --silent --show-error --fail-with-body --max-time 5 --data-raw "$3" "$1/publish/$2"
