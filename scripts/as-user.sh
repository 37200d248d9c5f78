#!/bin/sh
# For go test -exec: runs a test program as an ordinary user, in test.sh's copy of the checkout.
set -eu
id=61000
home=$(mktemp -d -p "$SHARED")
cp "$1" "$home/test"
shift
chown $id:$id "$home"
cd "$SHARED/src${PWD#"$CHECKOUT"}"
# Of root's PATH, only the system's directories and Go's are sure to be open to this user.
exec setpriv --reuid $id --regid $id --clear-groups env AGENTSPEC_TEST_SECOND=1 HOME="$home" PATH="$GOROOT/bin":/usr/local/bin:/usr/bin:/bin "$home/test" "$@"
