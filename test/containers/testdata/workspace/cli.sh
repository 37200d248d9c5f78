#!/bin/sh -e
# The Docker CLI, as people type it. The image is in BUSYBOX.
docker run --rm "$BUSYBOX" echo hello
docker run --rm "$BUSYBOX" sh -c 'echo complaint >&2; exit 7' 2>/tmp/errors || echo "status $?: $(cat /tmp/errors)"
echo piped | docker run --rm -i -e WORD=and -w /bin "$BUSYBOX" sh -c 'echo $(cat) $WORD $PWD'

docker run -d --name web --label tier=front -p 8080 "$BUSYBOX" sh -c 'mkdir /www; httpd -p 8080 -h /www; echo started; exec sleep 600' >/dev/null
until docker logs web | grep started; do sleep 0.1; done
docker ps --filter label=tier=front --format '{{.Names}} {{.State}}'

echo page >/tmp/index.html
docker cp -q /tmp/index.html web:/www/
wget -Y off -qO- "127.0.0.1:$(docker port web 8080 | sed 's/.*://; q')"
docker exec web sh -c 'echo made >/www/made; cat /www/index.html; exit 3' || echo "status $?"
echo fed | docker exec -i web cat

docker kill web
docker wait web
docker cp -q web:/www /tmp/www
cat /tmp/www/made
docker ps -a --format '{{.Names}} {{.State}}'
docker rm web
left=$(docker ps -aq)
echo "left: ${left:-none}"
