package docker

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/events"
	networkapi "github.com/moby/moby/api/types/network"

	"github.com/agentspec/agentspec/runner/internal/docker/create"
)

// A network is a group of containers that know each other's names. It never changes: each container lists its own.
type network struct {
	networkapi.Network
	predefined bool
}

func (n *network) identity() (id, name string) { return n.ID, n.Name }

func newNetwork(name, driver string) *network {
	return &network{Network: networkapi.Network{
		ID: newID(), Name: name, Created: time.Now().UTC(), Scope: "local", Driver: driver, EnableIPv4: true,
		IPAM:    networkapi.IPAM{Driver: "default", Config: []networkapi.IPAMConfig{}},
		Options: map[string]string{},
		Labels:  map[string]string{},
	}}
}

// predefinedNetworks are those that clients expect. A container can join only the first.
func predefinedNetworks() []*network {
	all := []*network{newNetwork("bridge", "bridge"), newNetwork("host", "host"), newNetwork("none", "null")}
	for _, n := range all {
		n.predefined = true
	}
	return all
}

// findNetwork needs mu to be held.
func (e *engine) findNetwork(key string) (*network, error) {
	n, ok := lookUp(e.networks, key)
	if !ok {
		return nil, notFound("network %.300s not found", key)
	}
	return n, nil
}

func (e *engine) announceNetwork(n *network, action events.Action, details map[string]string) {
	e.events.add(event{kind: events.NetworkEventType, action: action, id: n.ID, name: n.Name, labels: n.Labels, details: details})
}

func (e *engine) createNetwork(x *exchange) error {
	request, _, err := parseBody(x, create.ParseNetwork)
	if err != nil {
		return err
	}
	if err := checkLabels(request.Labels); err != nil {
		return err
	}
	n := newNetwork(request.Name, "bridge")
	n.Labels = orEmpty(request.Labels)
	n.Internal = request.Internal
	n.Attachable = request.Attachable
	if err := e.registerNetwork(n); err != nil {
		return err
	}
	return x.reply(http.StatusCreated, networkapi.CreateResponse{ID: n.ID, Warning: strings.Join(request.Warnings, " ")})
}

func (e *engine) registerNetwork(n *network) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if n.Name == "default" || slices.ContainsFunc(e.networks, func(other *network) bool { return other.Name == n.Name }) {
		return conflict("network with name %s already exists", n.Name)
	}
	if len(e.networks) >= maxNetworks {
		return tooMany("a run can have at most %d networks; remove some with  docker network rm", maxNetworks)
	}
	e.networks = append(e.networks, n)
	e.announceNetwork(n, events.ActionCreate, nil)
	return nil
}

// membersOf returns a network's running containers, by their IDs. The caller holds mu.
func (e *engine) membersOf(n *network) map[string]networkapi.EndpointResource {
	members := map[string]networkapi.EndpointResource{}
	for _, c := range e.containers {
		if i := c.endpointOn(n); i >= 0 && c.run != nil {
			members[c.id] = networkapi.EndpointResource{Name: c.name, EndpointID: c.endpoints[i].id}
		}
	}
	return members
}

func (e *engine) inspectNetwork(x *exchange) error {
	e.mu.Lock()
	n, err := e.findNetwork(x.PathValue("id"))
	members := e.membersOf(n)
	e.mu.Unlock()
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, networkapi.Inspect{Network: n.Network, Containers: members})
}

// allNetworks also says which of them could be removed.
func (e *engine) allNetworks() (all []*network, unused map[*network]bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	unused = map[*network]bool{}
	for _, n := range e.networks {
		unused[n] = !n.predefined && len(e.membersOf(n)) == 0
	}
	return slices.Clone(e.networks), unused
}

func (e *engine) listNetworks(x *exchange) error {
	filters, err := x.filters("id", "name", "label", "driver", "scope", "type", "dangling")
	if err != nil {
		return err
	}
	hasName := filters.Names()
	all, unused := e.allNetworks()
	var list []networkapi.Summary
	for _, n := range all {
		kind := "custom"
		if n.predefined {
			kind = "builtin"
		}
		if filters.Begins("id", n.ID) && hasName(n.Name) && filters.Labels(n.Labels) && filters.Has("driver", n.Driver) &&
			filters.Has("scope", n.Scope) && filters.Has("type", kind) && filters.Is("dangling", unused[n]) {
			list = append(list, networkapi.Summary{Network: n.Network})
		}
	}
	return replyList(x, list)
}

func (e *engine) removeNetwork(x *exchange) error { return x.done(e.deleteNetwork(x.PathValue("id"))) }

// deleteNetwork takes a network's stopped containers off it.
func (e *engine) deleteNetwork(key string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	n, err := e.findNetwork(key)
	if err != nil {
		return err
	}
	if n.predefined {
		return forbidden("%s is a pre-defined network and cannot be removed", n.Name)
	}
	if len(e.membersOf(n)) > 0 {
		return forbidden("network %s has active endpoints; stop or disconnect its containers first", n.Name)
	}
	for _, c := range e.containers {
		c.leave(n)
	}
	e.networks = slices.DeleteFunc(e.networks, func(other *network) bool { return other == n })
	e.announceNetwork(n, events.ActionDestroy, nil)
	return nil
}
