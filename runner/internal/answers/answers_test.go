package answers

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentspec/agentspec/compiler/egress"
)

func TestTheLaterWordHolds(t *testing.T) {
	allow := func(host egress.Pattern, preset string) Set {
		return Set{Own: egress.Rules{{Host: host, Ports: []uint16{443}, Preset: preset}}}
	}
	deny := Set{}.Deny
	spec := egress.Rules{{Host: "*.a.test", Ports: []uint16{443}}}
	for name, c := range map[string]struct {
		said    []Set
		reaches bool
	}{
		"the spec's":                 {nil, true},
		"taken back":                 {[]Set{deny("x.a.test")}, false},
		"taken back by a wildcard":   {[]Set{allow("x.a.test", ""), deny("*.a.test")}, false},
		"given again":                {[]Set{deny("*.a.test"), allow("x.a.test", "")}, true},
		"an earlier, wider grant":    {[]Set{allow("*.a.test", ""), deny("x.a.test")}, false},
		"a preset that has the host": {[]Set{deny("x.a.test"), allow("x.a.test", "npm")}, false},
	} {
		var all Set
		for _, s := range c.said {
			all = all.Then(s)
		}
		if rules, _ := all.ForHost(spec, "x.a.test"); len(rules) > 0 != c.reaches {
			t.Errorf("%s: the rules are %v", name, rules)
		}
	}
}

// A deskRig counts the requests that have been let go.
type deskRig struct {
	*Desk
	t        *testing.T
	yes      atomic.Bool
	released atomic.Int32
}

func newDeskRig(t *testing.T) *deskRig {
	return &deskRig{Desk: NewDesk(Patience, func(grant string) bool { return grant != "forbidden.test" }, func() {}), t: t}
}

func (d *deskRig) request(grant string) {
	go func() {
		d.Hold(d.t.Context(), Held{Grant: grant}, func() {}, d.yes.Load)
		d.released.Add(1)
	}()
	synctest.Wait()
}

func (d *deskRig) has(held, released int) {
	d.t.Helper()
	synctest.Wait()
	if len(d.List()) != held || int(d.released.Load()) != released {
		d.t.Errorf("%d are held and %d let go, want %d and %d", len(d.List()), d.released.Load(), held, released)
	}
}

func TestARequestIsHeldUntilItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDeskRig(t)
		d.request("forbidden.test")
		d.has(0, 1)

		d.request("refused.test")
		d.request("refused.test")
		if held := d.List(); len(held) != 1 || held[0].Count != 2 {
			t.Fatalf("a repeat is not folded: %+v", held)
		}
		d.Refuse(d.List()[0].ID)
		d.has(0, 3)
		d.request("refused.test")
		d.has(0, 4)

		d.request("ignored.test")
		time.Sleep(Patience - time.Second)
		d.has(1, 4)
		time.Sleep(time.Second)
		d.has(0, 5)

		d.request("allowed.test")
		d.yes.Store(true)
		time.Sleep(lookEvery)
		d.has(0, 6)
	})
}

func TestHeldRequestsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDeskRig(t)
		for i := range maxQuestions + 3 {
			d.request(fmt.Sprint(i, ".test"))
		}
		d.has(maxQuestions, 3)
		for range maxWaiting {
			d.request("0.test")
		}
		d.has(maxQuestions, 3+maxQuestions)
	})
}
