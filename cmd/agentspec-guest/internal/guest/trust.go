package guest

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentspec/agentspec/internal/base/fsutil"
	"github.com/agentspec/agentspec/internal/wire/certs"
	"github.com/agentspec/agentspec/internal/wire/channel"
	"github.com/agentspec/agentspec/internal/wire/inside"
)

const (
	ownAuthority = inside.GuestDir + "/run-ca.pem"
	nssDir       = inside.GuestDir + "/nssdb"
)

// otherBundles are where clients look besides [inside.SystemBundles], on Red Hat's and SUSE's systems.
var otherBundles = []string{"/etc/pki/tls/cert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem"}

// installAuthority is for the clients that were started without the variables. The run's authority is the last of the roots.
func installAuthority(order channel.Start) error {
	for _, bundle := range otherBundles {
		if _, err := os.Stat(bundle); err == nil && inImage(filepath.Dir(bundle), order.Places) {
			linkInImage(bundle, inside.CABundle, order.Places)
		}
	}
	list := certs.Parse(order.Roots)
	if len(list) == 0 {
		return nil
	}
	own := list[len(list)-1]
	if err := os.WriteFile(ownAuthority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own}), 0o644); err != nil {
		return err
	}
	if name, err := certs.HashedName(own); err == nil && inImage("/etc/ssl/certs", order.Places) {
		_ = link("/etc/ssl/certs/"+name, ownAuthority) // As above.
	}
	return nil
}

// nssOwnModule is what NSS itself writes for the user's database.
const nssOwnModule = `library=
name=NSS Internal PKCS #11 Module
parameters=configdir='sql:%s' certPrefix='' keyPrefix='' secmod='secmod.db' flags=
NSS=Flags=internal,critical trustOrder=75 cipherOrder=100 slotParams=(1={slotFlags=[ECC,RSA,DSA,DH,RC2,RC4,DES,RANDOM,SHA1,MD5,MD2,SSL,TLS,AES,Camellia,SEED,SHA256,SHA512] askpw=any timeout=30})
`

// nssGuestModule has NSS open the guest's database too. It is the same in every run, so it can stay in the home.
const nssGuestModule = `library=libsoftokn3.so
name=agentspec
parameters=configdir='sql:` + nssDir + `' tokenDescription='agentspec' flags=readOnly,noKeyDB,noModDB

`

// installNSS is for Chromium, which reads no variable of certificates. The database takes a sixth of a start to make.
// So that goes on in the background, and the result waits for it only in an image that has NSS already.
func installNSS(order channel.Start, roots []byte) (wait func() error) {
	written := make(chan error, 1)
	go func() { written <- writeNSSDatabase(roots) }()
	if order.OwnHome {
		nameNSSModule(order.Home, order.Places)
	}
	if !hasNSS() {
		return func() error { return nil }
	}
	// Without HOME, Chromium takes /tmp for its home.
	if order.OwnHome && !inPlace("/tmp", order.Places) && exists("/tmp") {
		nameNSSModule("/tmp", order.Places)
	}
	return func() error { return <-written }
}

func writeNSSDatabase(roots []byte) error {
	if err := os.MkdirAll(nssDir, 0o755); err != nil {
		return err
	}
	return fsutil.WriteFile(nssDir+"/cert9.db", certs.NSSDatabase(roots), 0o644)
}

// nameNSSModule adds the guest's database to those that NSS opens for a home. If it cannot, only Chromium is the worse for it.
func nameNSSModule(home string, places []string) {
	const maxSize = 1 << 20
	dir := filepath.Join(fsutil.RealPath(home), ".pki", "nssdb")
	// A mount or a link may lead to the user's own database, which must not change.
	mounted := slices.ContainsFunc(places, func(place string) bool { return fsutil.Within(fsutil.RealPath(place), filepath.Dir(dir)) })
	if mounted || isLink(filepath.Dir(dir)) || isLink(dir) {
		return
	}
	_ = os.MkdirAll(home, 0o755)
	if os.MkdirAll(dir, 0o700) != nil {
		return
	}
	modules, err := fsutil.ReadRegular(dir+"/pkcs11.txt", maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		modules = fmt.Appendf(nil, nssOwnModule, dir)
	} else if err != nil || bytes.Contains(modules, []byte(nssDir)) {
		return
	}
	_ = os.WriteFile(dir+"/pkcs11.txt", fmt.Appendf(nil, "%s\n\n%s", bytes.TrimSpace(modules), nssGuestModule), 0o600)
}

func hasNSS() bool {
	inMultiarch, _ := filepath.Glob("/usr/lib/*/libnss3.so") // The pattern is well formed.
	return len(inMultiarch) > 0 || exists("/usr/lib64/libnss3.so") || exists("/usr/lib/libnss3.so")
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}
