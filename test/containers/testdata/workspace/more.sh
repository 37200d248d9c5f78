#!/bin/sh -e
# The less usual commands of the CLI and of Compose. The image is in BUSYBOX.
docker version --format '{{.Server.Os}}'
docker info --format '{{.OSType}}'
docker pull -q "$BUSYBOX" >/dev/null
docker images -q "$BUSYBOX" | wc -l
docker image inspect --format '{{.Os}}' "$BUSYBOX"
docker run --rm -t "$BUSYBOX" sh -c 'test -t 1 && echo terminal' | tr -d '\r'
docker run --rm "$BUSYBOX" absent 2>/dev/null || echo "status $?"

docker run --rm -v notes:/notes "$BUSYBOX" sh -c 'echo kept >/notes/note'
docker run --rm --mount type=volume,src=notes,dst=/other "$BUSYBOX" cat /other/note
docker volume rm notes
mkdir out
docker run --rm -v "$PWD/out:/out" "$BUSYBOX" sh -c 'echo result >/out/result'
cat out/result

docker network create back >/dev/null
docker run -d --name one --network back --network-alias first "$BUSYBOX" sh -c 'mkdir -p /www; echo turn >>/www/index.html; httpd -p 80 -h /www; echo up; exec sleep 600' >/dev/null
until docker logs one | grep -q up; do sleep 0.1; done
docker restart -t 0 one
until [ "$(docker logs one | wc -l)" = 2 ]; do sleep 0.1; done
docker run --rm --network back "$BUSYBOX" wget -qO- http://first
docker run --rm "$BUSYBOX" wget -T 3 -qO- http://first 2>/dev/null || echo apart
docker rm -f one
docker network rm back

# In the foreground, Compose attaches and follows events.
export COMPOSE_FILE=job.yaml
docker compose up --exit-code-from job >/tmp/up 2>&1 || echo "status $?"
grep -o 'job-1 *| working' /tmp/up || cat /tmp/up
docker compose run --rm -T job echo once
docker compose up -d --force-recreate
docker compose down
left=$(docker ps -aq)
echo "left: ${left:-none}"
