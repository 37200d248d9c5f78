package testenv

import (
	"fmt"
	"net/http"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// AptImage returns an image with this machine's apt and dpkg. Its archive is apt.test, at a port of the loopback.
// That has the package "tool", whose program of that name prints "installed".
func (p *Project) AptImage() (image string, port int) {
	t := p.T
	Require(t, "apt-get")
	p.Sh(`cd ..; mkdir -p pkg/DEBIAN pkg/usr/bin archive; printf '#!/bin/sh\necho installed\n' >pkg/usr/bin/tool
		printf 'Package: tool\nVersion: 1\nArchitecture: all\nMaintainer: t <t@example.test>\nDescription: t\n' >pkg/DEBIAN/control
		printf '#!/bin/sh -e\nchown 42:42 /usr/bin/tool; chmod 4755 /usr/bin/tool\n' >pkg/DEBIAN/postinst; chmod 755 pkg/usr/bin/tool pkg/DEBIAN/postinst pkg/DEBIAN
		dpkg-deb --root-owner-group -b pkg archive/tool.deb; cd archive
		{ cat ../pkg/DEBIAN/control; echo Filename: tool.deb; echo Size: $(wc -c <tool.deb); echo SHA256: $(sha256sum <tool.deb | cut -c-64); } >Packages
		cd ..; programs="$(for p in sh apt-get dpkg dpkg-deb dpkg-split tar rm diff chown chmod ldconfig start-stop-daemon; do command -v $p; done) /usr/lib/apt/methods/http /usr/lib/apt/methods/store"
		mkdir -p root/etc/apt/apt.conf.d root/var/lib/dpkg root/var/lib/apt/lists/partial root/var/cache/apt/archives/partial root/var/log/apt root/bin; touch root/var/lib/dpkg/status
		cp -L --parents $programs $(ldd $programs 2>/dev/null | grep -o ' /[^ ]*\|	/[^ ]*' | sort -u) /usr/share/dpkg/*table root; [ -e root/bin/sh ] || cp -L /bin/sh root/bin
		printf 'root:x:0:0::/root:/bin/sh\n_apt:x:42:65534::/:/bin/false\n' >root/etc/passwd`)
	port = Serve(t, http.FileServer(http.Dir(p.Root+"/archive")).ServeHTTP)
	WriteFile(t, p.Root+"/root/etc/apt/sources.list", fmt.Sprintf("deb [trusted=yes] http://apt.test:%d/ ./\n", port))
	image = NewRegistry(t).Push(t, "apt:1", Image(t, v1.Config{}, []byte(p.Sh("tar -cC ../root ."))))
	return image, port
}
