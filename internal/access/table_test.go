package access

import (
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
)

// notAccess holds what says nothing of what a sandbox can do.
var notAccess = regexp.MustCompile(`\.(Field|Source\.(File|Lines|Places).*|Preset)$|^\.Setup\.Secrets|\.Script\.Secrets`)

// fill gives each field below v a value, and calls leaf with a way to change each, but for those of notAccess.
func fill(name string, v reflect.Value, store func(), leaf func(name string, change func())) {
	set := func(first, second any) {
		v.Set(reflect.ValueOf(first).Convert(v.Type()))
		if !notAccess.MatchString(name) {
			leaf(name, func() { v.Set(reflect.ValueOf(second).Convert(v.Type())); store() })
		}
	}
	switch {
	case v.Type() == reflect.TypeFor[netip.Addr]():
		set(netip.Addr{}, netip.MustParseAddr("10.0.0.1"))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				fill(name+"."+field.Name, v.Field(i), store, leaf)
			}
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(name, v.Elem(), store, leaf)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(name, v.Index(0), store, leaf)
	case v.Kind() == reflect.Map:
		key, value := reflect.ValueOf("key").Convert(v.Type().Key()), reflect.New(v.Type().Elem()).Elem()
		v.Set(reflect.MakeMap(v.Type()))
		fill(name, value, func() { v.SetMapIndex(key, value); store() }, leaf)
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		set("GET /a", "GET /b")
	case v.Kind() == reflect.Bool:
		set(false, true)
	default:
		set(1, 2)
	}
}

// full returns the summary of a Plan with every field set and the named one changed, and the names that there are.
func full(changed string) (s Summary, names []string) {
	var p plan.Plan
	change := func() {}
	fill("", reflect.ValueOf(&p).Elem(), func() {}, func(name string, do func()) {
		if names = append(names, name); name == changed {
			change = do
		}
	})
	change()
	if !strings.HasSuffix(changed, ".Broker") { // a secret is brokered or handed over, not both
		p.Secrets[0].Broker, p.Prepare.Secrets[0].Broker = nil, nil
	}
	return Summarize(&p, Facts{Path: func(path string) string { return path }}), names
}

func TestEveryFieldOfAPlanIsCompared(t *testing.T) {
	before, names := full("")
	for _, s := range before.Settings {
		if s.Kind == "other" {
			t.Errorf("the comparison does not know what %s means, so any change to it counts as wider", s.Name)
		}
	}
	for _, name := range names {
		if now, _ := full(name); len(Compare(before, now)) == 0 {
			t.Errorf("a change to Plan%s is not noticed", name)
		}
	}
}

func TestAnUnknownFieldWidens(t *testing.T) {
	mount := reflect.TypeFor[plan.Mount]()
	defer func(known string) { accounted[mount] = known }(accounted[mount])
	accounted[mount] = "Path Source Field"
	facts := Facts{Path: func(path string) string { return path }}
	before := Summarize(&plan.Plan{Mounts: []plan.Mount{{Path: "/m", Source: "/m", Mode: plan.ReadWrite}}}, facts)
	now := Summarize(&plan.Plan{Mounts: []plan.Mount{{Path: "/m", Source: "/m", Mode: plan.ReadOnly}}}, facts)
	if widened := Compare(before, now).Only(Widened); len(widened) != 1 || widened[0].Text.String() != `mounts[0].mode is now "ro", not "rw"` {
		t.Errorf("got %v", widened)
	}
}
