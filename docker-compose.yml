# A broker, PostgreSQL, the bridge, and two hosts of examples/shop.c. See docs/postgres.md.

x-service: &service
  image: tierce-shop
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 2s
  timeout: 5s
  retries: 5
  start_period: 60s

x-shop: &shop
  <<: *service
  command: shop /opt/shop/host.json 0.0.0.0 8080
  environment: {PGHOST: postgres, PGDATABASE: shop, PGUSER: shop, PGPASSFILE: /run/tierce/pgpass}
  networks: [web, bus, database]
  depends_on:
    broker: {condition: service_healthy}
    postgres: {condition: service_healthy}
  healthcheck:
    <<: *health
    # Any answer will do: a host can serve from its cache while the database is down.
    test: [CMD, curl, -sS, "http://127.0.0.1:8080/"]

services:
  # Runs first, and gives each of the others a volume with its own secrets alone.
  secrets:
    <<: *service
    build:
      context: .
      args: {BASE: "${TIERCE_BASE:-debian:bookworm-slim}"}
    command: sh /opt/shop/make-secrets.sh
    restart: "no"
    network_mode: none
    volumes:
      - broker-secrets:/secrets/broker
      - postgres-secrets:/secrets/postgres
      - bridge-secrets:/secrets/bridge
      - host-a-secrets:/secrets/host-a
      - host-b-secrets:/secrets/host-b

  broker:
    <<: *service
    command: >
      tierce broker --data /data --listen tcp://*:7480 --http *:7483
      --key-file /run/tierce/key --allow-file /run/tierce/allowed --token-file /run/tierce/token
    networks: [admin, bus]
    ports: ["127.0.0.1:${TIERCE_PORT_BROKER-7483}:7483"]
    volumes: ["broker-data:/data", "broker-secrets:/run/tierce:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:7483/healthz"]

  postgres:
    <<: *service
    command: sh /opt/shop/start-postgres.sh
    stop_signal: SIGINT
    environment: {PGDATA: /data/cluster, PGHOST: /tmp, PGDATABASE: shop}
    networks: [database]
    volumes: ["postgres-data:/data", "postgres-secrets:/run/tierce:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1]

  bridge:
    <<: *service
    command: >
      tierce bridge postgres --broker tcp://broker:7480
      --key-file /run/tierce/key --broker-key-file /run/tierce/broker.pub
    environment: {PGHOST: postgres, PGDATABASE: shop, PGUSER: bridge, PGPASSFILE: /run/tierce/pgpass}
    networks: [bus, database]
    volumes: ["bridge-secrets:/run/tierce:ro"]
    depends_on:
      broker: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: psql -Atc "SELECT bridges > 0 AND delay < '10s' FROM tierce.status" | grep -x t

  host-a:
    <<: *shop
    hostname: host-a
    ports: ["127.0.0.1:${TIERCE_PORT_A-8081}:8080"]
    volumes: ["host-a-secrets:/run/tierce:ro"]

  host-b:
    <<: *shop
    hostname: host-b
    ports: ["127.0.0.1:${TIERCE_PORT_B-8082}:8080"]
    volumes: ["host-b-secrets:/run/tierce:ro"]

networks:
  bus: {internal: true}
  database: {internal: true}
  web: {}
  admin: {}

volumes:
  broker-data:
  postgres-data:
  broker-secrets:
  postgres-secrets:
  bridge-secrets:
  host-a-secrets:
  host-b-secrets:
