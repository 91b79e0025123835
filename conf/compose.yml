# TAMIS_REQUIREPASS=secret docker compose -f conf/compose.yml up --build --wait
name: tamis

services:
  tamis:
    build: ..
    image: tamis
    pull_policy: build
    restart: unless-stopped
    environment:
      TAMIS_REQUIREPASS: ${TAMIS_REQUIREPASS:?choose a password}
      TAMIS_METRICS_PORT: "9390"
    # Other services reach it as tamis:6390. From outside, only this host can.
    ports:
      - 127.0.0.1:6390:6390
      - 127.0.0.1:9390:9390
    volumes:
      - data:/data
    # The server takes its threads and its maxmemory from these two.
    cpus: 2
    mem_limit: 1g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
