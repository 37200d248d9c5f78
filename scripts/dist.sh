#!/bin/sh
# Builds the packages for each PLATFORM into dist/. The same commit and version of Go give the same bytes.
# It takes a git checkout, GNU tar and dpkg-deb.
set -eu
umask 022
export CGO_ENABLED=0 GOFLAGS=-trimpath GOAMD64=v1 GOARM64=v8.0 GOEXPERIMENT= LC_ALL=C TZ=UTC
for program in git go tar gzip dpkg-deb sha256sum; do
	command -v $program >/dev/null || { echo "make dist needs $program; Debian and Ubuntu have it" >&2; exit 1; }
done
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct) || { echo "make dist takes the version from git: run it in a clone" >&2; exit 1; }
export SOURCE_DATE_EPOCH

home=https://$(go list -m) licence=Apache-2.0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# program NAME PLATFORM FILE builds it once, however many packages hold it.
program() {
	built=$work/built/$2/$1
	[ -f "$built" ] || GOOS=${2%/*} GOARCH=${2#*/} go build -buildvcs=true -ldflags='-s -w' -o "$built" "./cmd/$1"
	install -D -m 755 "$built" "$3"
}

program agentspec "$(go env GOHOSTOS)/$(go env GOHOSTARCH)" "$work/agentspec"
export AGENTSPEC_HOME="$work/home"
version=$("$work/agentspec" version 2>/dev/null | awk 'NR == 1 {sub(/^v/, "", $2); print $2}')
[ "$version" != unknown ] || { echo "Go found no version here: run make dist in a clone, not in a linked work tree" >&2; exit 1; }

# What is the same on every platform, laid out as below /usr/share.
share=$work/share
mkdir -p "$share/man/man1" "$share/bash-completion/completions" "$share/zsh/site-functions" "$share/fish/vendor_completions.d" "$share/doc/agentspec"
"$work/agentspec" __man "$(date -d "@$SOURCE_DATE_EPOCH" +%F)" | gzip -9n >"$share/man/man1/agentspec.1.gz"
"$work/agentspec" completion bash >"$share/bash-completion/completions/agentspec"
"$work/agentspec" completion zsh >"$share/zsh/site-functions/_agentspec"
"$work/agentspec" completion fish >"$share/fish/vendor_completions.d/agentspec.fish"
# The manual, with the files that it links to.
git ls-files -z README.md LICENSE docs specs 'schema/*.cue' action.yml .github/workflows runner/internal/risk/paths.go | xargs -0 cp --parents -t "$share/doc/agentspec"
# The licences of what is linked in.
GOOS=linux GOARCH=amd64 go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u |
	while read -r module dir; do
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort | while read -r file; do
			printf '==== %s: %s ====\n\n' "$module" "${file##*/}"
			cat "$file"
			echo
		done
	done >"$share/doc/agentspec/THIRD-PARTY"

# lay_out PLATFORM DIR fills a prefix. agentspec looks for its guests beside its real path.
lay_out() {
	own=$2/lib/agentspec
	program agentspec "$1" "$own/agentspec"
	program agentspec-guest "$1" "$own/agentspec-guest"
	for arch in amd64 arm64; do
		[ "$1" = linux/$arch ] || program agentspec-guest linux/$arch "$own/agentspec-guest-linux-$arch"
	done
	mkdir "$2/bin"
	ln -s ../lib/agentspec/agentspec "$2/bin/agentspec"
	cp -r "$share" "$2/share"
	chmod -R u=rwX,go=rX "$2"
}

# deb ARCH PREFIX, which it takes.
deb() {
	root=$work/deb-$1
	mkdir -p "$root/DEBIAN"
	mv "$2" "$root/usr"
	mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
	cp "$root/usr/share/doc/agentspec/LICENSE" "$root/usr/share/doc/agentspec/copyright"
	install -D -m 644 -t "$root/usr/share/agentspec/apparmor" scripts/debian/agentspec-*
	install -m 755 scripts/debian/postinst scripts/debian/prerm "$root/DEBIAN"
	# In Debian's order, ~ marks a version that comes before its release.
	cat >"$root/DEBIAN/control" <<-END
		Package: agentspec
		Version: $(echo "$version" | sed -e 's/-/~/' -e 's/-/./g')
		Architecture: $1
		Maintainer: The agentspec maintainers
		Installed-Size: $(find "$root/usr" -type f -printf '%s\n' | awk '{n += $1} END {print int(n / 1024)}')
		Depends: git (>= 1:2.32)
		Recommends: runc | crun | runsc | podman | docker.io, ca-certificates
		Section: devel
		Priority: optional
		Description: run coding agents in a sandbox that a reviewed file describes
		 A repository checks in agent.cue. agentspec compiles it to a sandbox's own
		 configuration, runs the agent on a private copy, and brings back a diff.
	END
	(cd "$root" && find usr -type f | sort | xargs md5sum >DEBIAN/md5sums)
	find "$root" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/dist/agentspec_${version}_$1.deb" >/dev/null
}

# formula PLATFORM... prints one for Homebrew, which fetches the archives from the release of this version.
formula() {
	cat <<-END
		class Agentspec < Formula
		  desc "Run coding agents in a sandbox that a reviewed file describes"
		  homepage "$home"
		  version "$version"
		  license "$licence"

	END
	for platform; do
		archive=agentspec_${version}_${platform%/*}_${platform#*/}.tar.gz
		condition=$(echo "$platform" | sed 's|darwin|OS.mac?|; s|linux|OS.linux?|; s|/| \&\& Hardware::CPU.|; s|amd64|intel?|; s|arm64|arm?|')
		cat <<-END
			  if $condition
			    url "$home/releases/download/v$version/$archive"
			    sha256 "$(sha256sum <"$work/dist/$archive" | cut -d ' ' -f 1)"
			  end

		END
	done
	cat <<-'END'
		  def install
		    libexec.install Dir["lib/agentspec/*"]
		    bin.install_symlink libexec/"agentspec"
		    share.install Dir["share/*"]
		  end

		  test do
		    assert_match version.to_s, shell_output("#{bin}/agentspec version")
		  end
		end
	END
}

mkdir "$work/dist"
for platform; do
	name=agentspec_${version}_${platform%/*}_${platform#*/}
	lay_out "$platform" "$work/$name"
	tar -cf "$work/dist/$name.tar" -C "$work" --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner "$name"
	gzip -n "$work/dist/$name.tar"
	[ "${platform%/*}" != linux ] || deb "${platform#*/}" "$work/$name"
done
(cd "$work/dist" && sha256sum agentspec_* >SHA256SUMS)
formula "$@" >"$work/dist/agentspec.rb"
rm -rf dist
mv "$work/dist" dist
ls dist/*
