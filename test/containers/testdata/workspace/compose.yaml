name: shop
services:
  db:
    image: ${POSTGRES}
    environment: {POSTGRES_USER: app, POSTGRES_PASSWORD: secret, POSTGRES_DB: app}
    volumes:
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD-SHELL, pg_isready -h 127.0.0.1 -U app]
      interval: 300ms
      retries: 1000
  web:
    image: ${POSTGRES}
    entrypoint: [sh, -ec]
    command: ['mkdir /www; psql -Atc "select word from greetings" >/www/index.html; echo serving; exec httpd -f -p 8080 -h /www']
    environment: {PGHOST: db, PGUSER: app, PGPASSWORD: secret}
    ports: ["18080:8080"]
    depends_on:
      db: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -Y, "off", -qO-, "127.0.0.1:8080"]
      interval: 300ms
      retries: 1000
    stop_signal: SIGKILL
volumes:
  data:
