package access

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/diag"
	"github.com/agentspec/agentspec/compiler/egress"
	"github.com/agentspec/agentspec/compiler/plan"
)

// accounted lists, for each struct within a Plan, the fields whose meaning the comparison knows.
var accounted = map[reflect.Type]string{
	reflect.TypeFor[plan.Plan]():         "Image Agent Command Env Path Workspace Mounts Secrets Egress PresetEnv Caches Setup Prepare Ports Limits VM Kubernetes Targets Overrides Source",
	reflect.TypeFor[plan.Workspace]():    "Exclude History",
	reflect.TypeFor[plan.Mount]():        "Path Source Mode Field",
	reflect.TypeFor[plan.Secret]():       "Name From Optional Env File Broker Prefix Field",
	reflect.TypeFor[plan.SecretSource](): "Env File Command Keyring Refresh",
	reflect.TypeFor[egress.Rule]():       "Host Ports Private Address Requests MaxUpload Preset Field",
	reflect.TypeFor[plan.Phase]():        "Features Run Egress Secrets Env Inputs",
	reflect.TypeFor[plan.Limits]():       "CPUs Memory Pids Disk Time",
	reflect.TypeFor[plan.VM]():           "Kernel KVM Hypervisor",
	reflect.TypeFor[plan.Kubernetes]():   "Registry Namespace RuntimeClass PullSecret NodeSelector",
	reflect.TypeFor[plan.Override]():     "Image Waive",
}

// unaccounted returns a setting for each other field that is set, so that a Plan that has grown fails closed.
// A struct that is not in the table is compared whole, by its digest.
func unaccounted(name string, v reflect.Value) (list []Setting) {
	switch v.Kind() {
	case reflect.Pointer:
		return unaccounted(name, v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			list = append(list, unaccounted(fmt.Sprintf("%s[%d]", name, i), v.Index(i))...)
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			list = append(list, unaccounted(fmt.Sprintf("%s.%v", name, key), value)...)
		}
		slices.SortFunc(list, func(a, b Setting) int { return cmp.Compare(a.Name, b.Name) })
	case reflect.Struct:
		known, listed := accounted[v.Type()]
		for i := 0; listed && i < v.NumField(); i++ {
			field := v.Type().Field(i)
			inner := strings.TrimPrefix(name+"."+strings.ToLower(field.Name), ".")
			if slices.Contains(strings.Fields(known), field.Name) {
				list = append(list, unaccounted(inner, v.Field(i))...)
			} else if field.IsExported() && !v.Field(i).IsZero() {
				value, _ := json.Marshal(v.Field(i).Interface()) // plain values
				list = append(list, Setting{Kind: "other", Name: inner, Weight: Opaque, Values: []string{string(value)}, Field: diag.Field(inner)})
			}
		}
	}
	return list
}
