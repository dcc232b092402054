# docker compose run --rm bot setup && docker compose up -d
# The profiles `redis`, `workers` and `signal` add the rest: see docs/install.md.
name: sansheng

x-sansheng: &sansheng
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  bot:
    <<: *sansheng
    volumes:
      - data:/data
    # For the web board, uncomment these and put SANSHENG_BOARD__HOST=0.0.0.0 in .env.
    # ports:
    #   - 127.0.0.1:7891:7891

  worker:
    <<: *sansheng
    profiles: [workers]
    command: [worker]
    # Each replica gets a home of its own from the image's VOLUME, and its settings from .env.
    deploy:
      replicas: ${WORKERS:-2}
    healthcheck:
      disable: true
    depends_on:
      redis:
        condition: service_healthy

  redis:
    profiles: [redis, workers]
    image: redis:8-alpine
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-}
    command:
      - sh
      - -c
      - >-
        exec docker-entrypoint.sh redis-server --appendonly yes --appendfsync always
        --maxmemory-policy noeviction --requirepass "$${REDISCLI_AUTH:?set REDIS_PASSWORD in .env}"
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
    volumes:
      - redis:/data

  signal:
    profiles: [signal]
    image: bbernhard/signal-cli-rest-api:latest
    restart: unless-stopped
    environment:
      MODE: json-rpc
    # The bridge has no login of its own, so it is published on loopback only, for linking a device.
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - signal:/home/.local/share/signal-cli

volumes:
  data:
  redis:
  signal:
