package access

import (
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/agentspec/agentspec/compiler/plan"
)

// neverSet holds the values that share a type with others, and that the compiler never sets.
var neverSet = regexp.MustCompile(`^(Setup\.(Secrets|Git|Inputs|ShellEnv)|Prepare\.Features|Agent\.Install\.Script\.(Features|Secrets|Git|Inputs|ShellEnv)|` +
	`Overrides\.Image\.Build|(Overrides\.)?Image\.Pin\.Platforms\.Service|Services\.Limits\.(Time|Tokens))\b`)

// notAccess holds what says nothing of what a sandbox can do.
var notAccess = regexp.MustCompile(`\.(Field|Source\.(File|Lines|Places).*|Preset|BuiltIn|Earlier\.(Files|NewEnv))$`)

// fill gives each field below v a value, and calls leaf with a way to change each, but for those of notAccess.
func fill(name string, v reflect.Value, store func(), leaf func(name string, change func())) {
	set := func(first, second any) {
		v.Set(reflect.ValueOf(first).Convert(v.Type()))
		if !notAccess.MatchString(name) {
			leaf(name, func() { v.Set(reflect.ValueOf(second).Convert(v.Type())); store() })
		}
	}
	switch {
	case neverSet.MatchString(strings.TrimPrefix(name, ".")):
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
		key := reflect.New(v.Type().Key()).Elem()
		if key.Kind() == reflect.String {
			key.SetString("key")
		}
		value := reflect.New(v.Type().Elem()).Elem()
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

// full returns a Plan with every field set and the named one changed, and the names that there are.
func full(changed string) (_ *plan.Plan, names []string) {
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
		p.Services[0].Secrets[0].Broker = nil
	}
	return &p, names
}

func TestTheTableHoldsEveryValueOfAPlanOnce(t *testing.T) {
	rows := map[string]int{}
	for _, r := range table {
		for _, path := range r.holds {
			rows[path]++
		}
		if (r.compare == nil) == (r.settings == nil) {
			t.Errorf("%s needs one way to compare it", r.name)
		}
	}
	p, _ := full("")
	seen := map[string]bool{}
	eachValue("", "", reflect.ValueOf(p), func(path, _ string, _ reflect.Value) {
		seen[path] = true
		if rows[path] != 1 && !neverSet.MatchString(path) {
			t.Errorf("Plan.%s is in %d rows of the table", path, rows[path])
		}
	})
	for path := range rows {
		if !seen[path] {
			t.Errorf("the table holds %s, which a Plan does not have", path)
		}
	}
}

func TestEveryValueOfAPlanIsCompared(t *testing.T) {
	before, names := full("")
	for _, name := range names {
		now, _ := full(name)
		if len(Compare(Summarize(before, AsWritten), Summarize(now, AsWritten))) == 0 {
			t.Errorf("a change to Plan%s is not noticed", name)
		}
	}
}

func TestAValueThatTheTableLacksFailsClosed(t *testing.T) {
	p := &plan.Plan{Agent: &plan.Agent{Name: "a"}}
	p.Agent.Install.Script.Inputs = []string{"x"} // which no row holds
	if !NeedsApproval(p) {
		t.Error("it needs no approval")
	}
	now := Summarize(p, AsWritten)
	widened := Compare(now.Ungranted(), now).Only(Widened)
	if len(widened) != 1 || widened[0].Text.String() != `agent.install.script.inputs is now ["x"]` {
		t.Errorf("review finds %v", widened)
	}
	if unknown := DemandsOf(p).Unknown; len(unknown) != 1 {
		t.Errorf("a policy is told of %v", unknown)
	}
	if listed := OtherGrants(p); len(listed) != 1 || listed[0].Text != `have agent.install.script.inputs set to ["x"]` {
		t.Errorf("access.md lists %v", listed)
	}
}
