package guest

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"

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

// installAuthority is for the clients that were started without the variables. The run's authority is the last of roots.
func installAuthority(roots []byte) error {
	for _, bundle := range otherBundles {
		if _, err := os.Stat(bundle); err == nil && inRoot(filepath.Dir(bundle)) {
			_ = link(bundle, inside.CABundle) // The variables still lead there.
		}
	}
	list := certs.Parse(roots)
	if len(list) == 0 {
		return nil
	}
	own := list[len(list)-1]
	if err := os.WriteFile(ownAuthority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: own}), 0o644); err != nil {
		return err
	}
	if name, err := certs.HashedName(own); err == nil && inRoot("/etc/ssl/certs") {
		_ = link("/etc/ssl/certs/"+name, ownAuthority) // As above.
	}
	return nil
}

// nssModules has NSS open the guest's database beside the user's own. It is the same in every run, so it can stay in the home.
const nssModules = `library=
name=NSS Internal PKCS #11 Module
parameters=configdir='sql:%s' certPrefix='' keyPrefix='' secmod='secmod.db' flags=
NSS=Flags=internal,critical trustOrder=75 cipherOrder=100 slotParams=(1={slotFlags=[ECC,RSA,DSA,DH,RC2,RC4,DES,RANDOM,SHA1,MD5,MD2,SSL,TLS,AES,Camellia,SEED,SHA256,SHA512] askpw=any timeout=30})

library=libsoftokn3.so
name=agentspec
parameters=configdir='sql:` + nssDir + `' tokenDescription='agentspec' flags=readOnly,noKeyDB,noModDB

`

// installNSS is for Chromium, which reads no variable of certificates.
func installNSS(order channel.Start, roots []byte) error {
	if err := os.MkdirAll(nssDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(nssDir+"/cert9.db", certs.NSSDatabase(roots), 0o644); err != nil {
		return err
	}
	if !order.OwnHome {
		return nil
	}
	// What is there already is an earlier start's, or the user's own.
	_ = os.MkdirAll(order.Home, 0o755)
	dir := filepath.Join(order.Home, ".pki", "nssdb")
	if os.Mkdir(filepath.Dir(dir), 0o700) != nil {
		return nil
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(dir+"/pkcs11.txt", fmt.Appendf(nil, nssModules, dir), 0o600)
}
