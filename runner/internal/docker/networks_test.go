package docker

import (
	"testing"

	networkapi "github.com/moby/moby/api/types/network"
)

// reaches returns who answers a container that dials a name, or "" if the name is no peer's.
func (a *api) reaches(from, name string) string {
	a.t.Helper()
	peers := a.sandbox(from).config.Peers
	_, known := peers.Ports(name)
	conn, err := peers.Dial(name, 80)
	switch {
	case err == nil:
		return a.text(conn)
	case known:
		return "refused"
	}
	return ""
}

func TestContainersReachOnlyThoseOnTheirNetworks(t *testing.T) {
	a := newAPI(t, 4)
	a.refused(404, "POST /containers/create", spec(`"HostConfig":{"NetworkMode":"back"}`), "network back not found")
	back := decode[networkapi.CreateResponse](a, a.want(201, "POST /networks/create", `{"Name":"back"}`)).ID
	id := a.start("DB", `"Hostname":"pg","HostConfig":{"NetworkMode":"`+back+`"},"NetworkingConfig":{"EndpointsConfig":{"back":{"Aliases":["Store"]}}}`)
	a.start("web", `"HostConfig":{"NetworkMode":"back"}`)
	a.start("outsider", "")
	a.start("hermit", `"HostConfig":{"NetworkMode":"none"}`)

	same(t, a.sandbox("DB").names, []string{"pg", "db", id[:12], "store"})
	for _, name := range []string{"db", "pg", "store", "store.back", id[:12]} {
		same(t, a.reaches("web", name), "DB:80")
		same(t, a.reaches("outsider", name), "")
	}
	ports, _ := a.sandbox("web").config.Peers.Ports("db")
	same(t, ports, []uint16{80, 9000})
	same(t, a.reaches("hermit", "outsider"), "")
	a.refused(400, "POST /networks/back/connect", `{"Container":"hermit"}`, "no network")
	a.refused(403, "POST /networks/host/connect", `{"Container":"web"}`, "cannot join")
	host := get[networkapi.Inspect](a, "/networks/host").ID
	a.refused(403, "POST /containers/create", spec(`"HostConfig":{"NetworkMode":"`+host+`"}`), "cannot join")

	a.want(200, "POST /networks/back/connect", `{"Container":"outsider","EndpointConfig":{"Aliases":["guest"]}}`)
	a.refused(403, "POST /networks/back/connect", `{"Container":"outsider"}`, "already exists")
	same(t, a.reaches("web", "guest"), "outsider:80")
	a.want(200, "POST /networks/back/disconnect", `{"Container":"outsider"}`)
	same(t, a.reaches("web", "guest"), "")
	same(t, a.reaches("outsider", "db"), "")

	a.want(204, "POST /containers/DB/stop", "")
	same(t, a.reaches("web", "db"), "refused")
}

func TestNetworks(t *testing.T) {
	a := newAPI(t, 1)
	a.want(201, "POST /networks/create", `{"Name":"shop_default","Labels":{"project":"shop"}}`)
	a.refused(409, "POST /networks/create", `{"Name":"shop_default"}`, "already exists")
	for filters, want := range map[string]int{``: 4, `{"name":["shop"]}`: 1, `{"label":["project=shop"]}`: 1, `{"type":["builtin"]}`: 3} {
		same(t, len(get[[]networkapi.Summary](a, filtered("/networks?", filters))), want)
	}
	id := a.start("web", `"HostConfig":{"NetworkMode":"shop_default"}`)
	details := get[networkapi.Inspect](a, "/networks/shop_default")
	same(t, details.Containers[id].Name, "web")
	same(t, a.inspect("web").NetworkSettings.Networks["shop_default"].NetworkID, details.ID)

	a.refused(403, "DELETE /networks/bridge", "", "pre-defined")
	a.refused(403, "DELETE /networks/shop_default", "", "active endpoints")
	a.want(204, "POST /containers/web/stop", "")
	same(t, decode[networkapi.PruneReport](a, a.want(200, "POST /networks/prune", "")).NetworksDeleted, []string{"shop_default"})
	a.want(404, "GET /networks/shop_default", "")
	same(t, len(a.inspect("web").NetworkSettings.Networks), 0)
}
