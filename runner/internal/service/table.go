package service

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
)

// A Table holds the names by which a run's sandboxes reach its services. It may change while they do.
// The zero value is empty.
type Table struct {
	mu     sync.RWMutex
	byName map[string]*Service
}

// Add enters all of a service's names, or none if one is taken.
func (t *Table) Add(s *Service) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range s.Names() {
		if other := t.byName[name]; other != nil {
			return fmt.Errorf("services %s and %s are both called %s", other.Role.Name, s.Role.Name, name)
		}
	}
	if t.byName == nil {
		t.byName = map[string]*Service{}
	}
	for _, name := range s.Names() {
		t.byName[name] = s
	}
	return nil
}

// Remove frees a service's names.
func (t *Table) Remove(s *Service) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.byName, func(_ string, named *Service) bool { return named == s })
}

// Find returns the service with a name or an alias, or nil.
func (t *Table) Find(name string) *Service {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[name]
}

// Ports returns those on which a name can be reached, and whether it is a service's.
func (t *Table) Ports(name string) ([]uint16, bool) {
	s := t.Find(name)
	if s == nil {
		return nil, false
	}
	return s.Role.Ports, true
}

// Dial connects to one of the ports that a service offers.
func (t *Table) Dial(name string, port uint16) (net.Conn, error) {
	s := t.Find(name)
	if s == nil || !slices.Contains(s.Role.Ports, port) {
		return nil, fmt.Errorf("no service is at %s:%d", name, port)
	}
	return s.Dial(port)
}
