// Package pins says which names and pins are well formed, and what the compiler needs of registries. It fetches nothing,
// so that checking a spec or its lock links no client of a registry.
package pins

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentspec/agentspec/compiler/plan"
	"github.com/agentspec/agentspec/internal/base/feature"
)

// Registries pin what a name stands for now. Package fetch has the real ones.
type Registries interface {
	// PinImage keeps to the digest of img's pin, if it has one. Its answer suits a service.
	PinImage(ctx context.Context, workspace string, img plan.Image, login Login) (*plan.Pin, error)
	PinFeature(ctx context.Context, ref string, login Login) (feature.Pin, error)
	PinKernel(ctx context.Context, source string) (plan.KernelPin, error)
	// PinPackages uses the user's login only for the names that mayLogIn agrees to.
	PinPackages(ctx context.Context, install plan.Install, mayLogIn func(name string) bool) (*plan.AgentPin, error)

	// HasLogin reports whether the user has a login for something. It contacts no registry.
	HasLogin(ctx context.Context, p plan.Private) (bool, error)
	// Probe asks, with no login, for a package's version or an image's digest.
	Probe(ctx context.Context, p plan.Private, version string) error
	// Refused reports whether err is an answer that a login could change.
	Refused(err error) bool
}

// A Login says whether a fetch may use the user's login to a registry.
type Login bool

// The two ways to fetch.
const (
	Anonymous Login = false
	LoggedIn  Login = true
)

// Repository returns the name under which the login for an image or a Feature is granted: ref without its tag or digest.
func Repository(ref string) plan.Private {
	ref, _, _ = strings.Cut(ref, "@")
	if colon := strings.LastIndex(ref, ":"); colon > strings.LastIndex(ref, "/") {
		ref = ref[:colon]
	}
	return plan.Private{Registry: plan.OCIRegistry, Name: ref}
}

var (
	sha256Digest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	packageName  = regexp.MustCompile(`^(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][a-z0-9._-]*$`)
	versionName  = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+_-]*$`)
	integrity    = regexp.MustCompile(`sha512-[A-Za-z0-9+/]{86}==`)
)

// CheckDigest comes before any use of a digest, since digests become file names.
func CheckDigest[D ~string](d D) error {
	if !sha256Digest.MatchString(string(d)) {
		return fmt.Errorf("%q is not a SHA-256 digest", d)
	}
	return nil
}

// CheckDigestOf reports whether a digest from a lock is well formed and can be that of ref.
func CheckDigestOf(ref string, d plan.Digest) error {
	if _, named, ok := strings.Cut(ref, "@"); ok && !strings.HasPrefix(ref, "oci:") && named != string(d) {
		return errors.New("the pinned digest is not the one in the name")
	}
	return CheckDigest(d)
}

// CheckImage reports whether a pin from a lock is well formed and can be that of ref.
func CheckImage(ref string, pin *plan.Pin) error {
	if pin == nil || len(pin.Platforms) == 0 {
		return errors.New("no platform is pinned")
	}
	for _, v := range pin.Platforms {
		if err := CheckDigest(v.Digest); err != nil {
			return err
		}
	}
	return CheckDigestOf(ref, pin.Digest)
}

// SuitsService reports whether a pin has what its image says of running as a service.
func SuitsService(pin *plan.Pin) bool {
	for _, v := range pin.Platforms {
		if v.Service == nil {
			return false
		}
	}
	return true
}

// WithoutService returns a copy of a pin, which may be nil, without what only a service uses.
func WithoutService(pin *plan.Pin) *plan.Pin {
	if pin == nil {
		return nil
	}
	plain := &plan.Pin{Digest: pin.Digest, Platforms: map[plan.Platform]plan.Variant{}}
	for platform, v := range pin.Platforms {
		v.Service = nil
		plain.Platforms[platform] = v
	}
	return plain
}

// CheckKernel reports whether a pin from a lock is well formed.
func CheckKernel(pin plan.KernelPin) error {
	if CheckDigest(pin.Digest) != nil || pin.Platform != plan.AMD64 && pin.Platform != plan.ARM64 {
		return errors.New("a kernel needs a SHA-256 digest and a platform")
	}
	return nil
}

// IsKernelURL reports whether a kernel's name is a URL that may be fetched.
func IsKernelURL(ref string) bool {
	u, err := url.Parse(ref)
	return err == nil && u.Scheme == "https" && u.Host != "" && u.User == nil
}

// IsPackage reports whether s can name an npm package.
func IsPackage(s string) bool { return packageName.MatchString(s) }

// IsVersion reports whether s is one version of a package or a tag, and not a range.
func IsVersion(s string) bool { return versionName.MatchString(s) }

// Integrity returns the SHA-512 digest among those that a registry lists for a package, or "".
func Integrity(listed string) string { return integrity.FindString(listed) }

// CheckAgent checks a pin from a lock or a registry.
func CheckAgent(pin *plan.AgentPin) error {
	if pin == nil || !IsVersion(pin.Version) || len(pin.Packages) == 0 {
		return errors.New("it has no version or no packages")
	}
	for _, p := range slices.AppendSeq(slices.Clone(pin.With), maps.Values(pin.Packages)) {
		if !IsPackage(p.Name) || !IsVersion(p.Version) || p.Integrity == "" || Integrity(p.Integrity) != p.Integrity {
			return fmt.Errorf("its package %q lacks a name, a version or a SHA-512 digest", p.Name)
		}
	}
	return nil
}
