#!/bin/sh -e
# Docker Compose, on compose.yaml. The image is in POSTGRES.
docker compose up --wait
wget -Y off -qO- 127.0.0.1:18080
docker compose ps --format '{{.Service}} {{.State}} {{.Health}}'
docker compose logs web
docker compose exec -T db psql -U app -Atc 'select count(*) from greetings'
docker compose down --volumes
left=$(docker ps -aq; docker volume ls -q --filter label=com.docker.compose.project; docker network ls -q --filter name=shop)
echo "left: ${left:-none}"
