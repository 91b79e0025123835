# A PostgreSQL table, and a filter that follows it. From the root of the checkout:
#
#   export POSTGRES_PASSWORD=secret TAMIS_REQUIREPASS=secret COMPOSE_FILE=conf/compose-postgres.yml
#   docker compose up --build --wait
#   redis-cli -p 6390 -a secret BF.EXISTS users ada@example.com     # 0
#   docker compose exec db psql -U postgres shop -c "INSERT INTO users VALUES ('ada@example.com')"
#   redis-cli -p 6390 -a secret BF.EXISTS users ada@example.com     # 1
name: tamis-postgres

services:
  db:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      FOLLOWER_PASSWORD: ${TAMIS_REQUIREPASS:?choose a password}
    volumes:
      - db:/var/lib/postgresql/data
      - ./compose-postgres.sql:/docker-entrypoint-initdb.d/shop.sql:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 1s
      retries: 60

  # It needs no volume, since it loads the table each time it starts.
  tamis:
    build: ..
    image: tamis
    pull_policy: build
    restart: unless-stopped
    depends_on:
      db: {condition: service_healthy}
    environment:
      TAMIS_FILTER: users follow postgres://tamis@db/shop table users column email error 0.001
      PGPASSWORD: ${TAMIS_REQUIREPASS}
      TAMIS_REQUIREPASS: ${TAMIS_REQUIREPASS}
    ports:
      - 127.0.0.1:6390:6390
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  db:
