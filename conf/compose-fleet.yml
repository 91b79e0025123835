# Three nodes kept in step through one Valkey. See docs/fleet.md.
#
# TAMIS_REQUIREPASS=secret ENGINE_PASSWORD=other docker compose -f conf/compose-fleet.yml up --build --wait
#
# ENGINE_PASSWORD goes into a URL, so keep it to letters and digits.
name: tamis-fleet

# A node starts without the engine and joins when it can, so it does not depend on that service.
x-node: &node
  build: ..
  restart: unless-stopped
  environment:
    TAMIS_REQUIREPASS: ${TAMIS_REQUIREPASS:?choose a password}
    TAMIS_FLEET_URL: redis://:${ENGINE_PASSWORD:?choose a password}@engine:6379
    TAMIS_METRICS_PORT: "9390"
  cpus: 1
  mem_limit: 512m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  engine:
    image: valkey/valkey:8
    restart: unless-stopped
    # It holds the only durable copy of the filters.
    command:
      - valkey-server
      - --requirepass
      - ${ENGINE_PASSWORD:?choose a password}
      - --appendonly
      - "yes"
      - --maxmemory-policy
      - noeviction
    volumes:
      - engine:/data

  node1:
    <<: *node
    ports: ["127.0.0.1:6391:6390"]
    volumes: ["node1:/data"]

  node2:
    <<: *node
    ports: ["127.0.0.1:6392:6390"]
    volumes: ["node2:/data"]

  node3:
    <<: *node
    ports: ["127.0.0.1:6393:6390"]
    volumes: ["node3:/data"]

volumes:
  engine:
  node1:
  node2:
  node3:
