# A client of the Docker API that speaks plain HTTP.

# api METHOD PATH [JSON] prints the body of the reply.
api() {
	request=$(printf '%s %s HTTP/1.0\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s.' \
		"$1" "$2" "${DOCKER_HOST#tcp://}" "${#3}" "$3")
	# A pipe into nc would end the connection's input, and so the request.
	nc "${DOCKER_HOST#tcp://}" -e sh -c 'printf %s "${0%.}"; sed "1,/^.$/d" >&3' "$request" 3>&1
}

# pull IMAGE
pull() { api POST "/images/create?fromImage=$1"; }

# container NAME SCRIPT [MEMBERS] starts a container of $IMAGE. MEMBERS are those of its HostConfig.
container() {
	created=$(api POST "/containers/create?name=$1" "{\"Image\": \"$IMAGE\", \"Cmd\": [\"sh\", \"-c\", \"$2\"], \"HostConfig\": {$3}}")
	case $created in
	*'"Id"'*) api POST "/containers/$1/start" ;;
	*) echo "$created" ;;
	esac
}

# status NAME waits for a container to exit.
status() { api POST "/containers/$1/wait" | sed -n 's/.*"StatusCode":\([0-9]*\).*/\1/p'; }

# names lists all containers.
names() { api GET '/containers/json?all=1' | grep -o '"Names":\["[^"]*' | cut -d/ -f2 | sort; }

# page URL waits for a server, and prints what it says.
page() { until wget -qO- "$1" 2>/dev/null; do sleep 0.1; done; }
