# Functions that the other scripts share. They run at the top of the checkout.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/agentspec-dev

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_packages installs those of the Debian packages that are missing.
need_packages() {
	missing=
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing with apt-get:$missing"
	as_root apt-get update -qq
	# shellcheck disable=SC2086
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
}

# need_go_tool builds PACKAGE@VERSION once, and prints the directory that holds it.
need_go_tool() {
	dir=$tools/${1##*/}
	if [ ! -d "$dir" ]; then
		echo "Building $1, which takes a few minutes, once" >&2
		CGO_ENABLED=0 GOBIN=$dir.partial go install "$1" >&2 || return
		mv "$dir.partial" "$dir"
	fi
	echo "$dir"
}
