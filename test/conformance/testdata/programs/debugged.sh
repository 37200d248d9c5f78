# Runs programs whose calls the guest corrects on an old gVisor, each under a debugger. Its output must be a terminal.
set -e
musl-gcc -o /tmp/empty empty.c
echo 1234 >/tmp/five
size='stat -c %s /tmp/five'

test "$(strace -o /dev/null $size)" = 5
test "$(strace -o /dev/null -f sh -c "$size; true")" = 5
strace -o /dev/null python3 -IS -c 'import posix; posix.write(posix.open("/tmp/five", posix.O_WRONLY), b"")'

# A child that the debugger does not follow comes back to the guest.
traced='until grep -q "TracerPid:.[1-9]" /proc/$$/status; do sleep 0.1; done'
grep -q 'TracerPid:.[1-9]' /proc/$$/status || traced=true
export child="$traced; $size"
test "$(strace -o /dev/null sh -c 'sh -c "$child"; true')" = 5

# strace sees both the start and the end of each call, or it would take one for the other from then on.
strace -o /tmp/calls /tmp/empty >/dev/null 2>&1
grep 'exit_group(0)' /tmp/calls
grep '^write(1, "", 0) *= 0' /tmp/calls

strace -o /dev/null /tmp/empty

debug() { gdb -nx -q --readnever -batch -return-child-result "$@"; }
debug -ex run --args $size | grep -x 5
debug -ex run /tmp/empty

# A process that the debugger lets go comes back to the guest.
debug -ex starti -ex detach --args sh -c "$child" | grep -x 5
echo all debugged
