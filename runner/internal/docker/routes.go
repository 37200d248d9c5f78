package docker

import "strings"

// routes are all that is served. A path may start with a version.
func (e *engine) routes() map[string]route {
	return map[string]route{
		"GET /_ping":   ping,
		"GET /version": version,
		"GET /info":    e.info,
		"GET /events":  e.followEvents,

		"POST /images/create":      e.pullImage,
		"GET /images/json":         e.listImages,
		"GET /images/{path...}":    e.inspectImage,
		"DELETE /images/{name...}": e.removeImage,
		"POST /images/prune":       e.pruneImages,

		"POST /containers/create":       e.createContainer,
		"GET /containers/json":          e.listContainers,
		"POST /containers/prune":        e.pruneContainers,
		"GET /containers/{id}/json":     e.onContainer(e.inspectContainer),
		"POST /containers/{id}/start":   e.onContainer(e.startContainer),
		"POST /containers/{id}/stop":    e.onContainer(e.stopContainer),
		"POST /containers/{id}/kill":    e.onContainer(e.killContainer),
		"POST /containers/{id}/restart": e.onContainer(e.restartContainer),
		"POST /containers/{id}/wait":    e.onContainer(e.waitForContainer),
		"POST /containers/{id}/rename":  e.onContainer(e.renameContainer),
		"DELETE /containers/{id}":       e.onContainer(e.removeContainer),
		"GET /containers/{id}/logs":     e.onContainer(e.containerLogs),
		"POST /containers/{id}/attach":  e.onContainer(e.attachContainer),
		"POST /containers/{id}/resize":  e.onContainer(e.resizeContainer),
		"GET /containers/{id}/archive":  e.onContainer(e.getArchive), // This answers HEAD too.
		"PUT /containers/{id}/archive":  e.onContainer(e.putArchive),

		"POST /containers/{id}/exec": e.onContainer(e.createExec),
		"POST /exec/{id}/start":      e.onExec(e.startExec),
		"POST /exec/{id}/resize":     e.onExec(e.resizeExec),
		"GET /exec/{id}/json":        e.onExec(e.inspectExec),

		"POST /networks/create":          e.createNetwork,
		"GET /networks":                  e.listNetworks,
		"POST /networks/prune":           e.pruneNetworks,
		"GET /networks/{id}":             e.inspectNetwork,
		"DELETE /networks/{id}":          e.removeNetwork,
		"POST /networks/{id}/connect":    e.onConnection(e.connect),
		"POST /networks/{id}/disconnect": e.onConnection(e.disconnect),

		"POST /volumes/create":   e.createVolume,
		"GET /volumes":           e.listVolumes,
		"POST /volumes/prune":    e.pruneVolumes,
		"GET /volumes/{name}":    e.inspectVolume,
		"DELETE /volumes/{name}": e.removeVolume,

		// The CLI calls these in the course of `system prune` and `inspect`.
		"POST /build/prune":      pruneBuilds,
		"GET /plugins/{name...}": func(*exchange) error { return notFound("no such plugin: there are none here") },

		"/": refuseUnserved,
	}
}

// refuseUnserved says what to use in place of a call that is not served.
func refuseUnserved(x *exchange) error {
	return unserved("this sandbox's Docker API does not serve %.20s %.200s: %s", x.Method, x.URL.EscapedPath(), alternative(x.URL.Path))
}

const noNewImages = "images cannot be built or changed here. Use one from a registry that the spec's containers.images allows, " +
	"and give it files with a bind or  docker cp. For a Dockerfile, declare a service in the spec"

func alternative(path string) string {
	parts := strings.Split(path[1:], "/")
	switch parts[0] {
	case "build", "session", "grpc", "commit":
		return noNewImages
	case "auth":
		return "a sandbox holds no login. The spec's containers.login lets pulls use the user's own"
	case "distribution":
		return "pull the image and inspect it instead"
	case "swarm", "services", "nodes", "tasks", "secrets", "configs":
		return "there is no swarm here; use  docker compose"
	case "images":
		return "images can only be pulled, listed, inspected and removed here. Use each by its name in a registry that the spec's containers.images allows"
	}
	switch parts[len(parts)-1] {
	case "pause", "unpause":
		return "use  docker stop  and  docker start, or send SIGSTOP and SIGCONT with  docker kill"
	case "top", "stats":
		return "run  ps  or  top  in the container with  docker exec"
	case "export", "changes":
		return "copy the container's files out with  docker cp"
	case "update":
		return "the spec's limits bound each container"
	case "ws":
		return "attach without a WebSocket"
	}
	return "it has what tests need: pulls, containers, logs, exec, cp, networks, volumes and events"
}
