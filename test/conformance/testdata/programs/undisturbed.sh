# Runs the kinds of program that a preloaded library or a tracer would disturb, and prints a line for each.
set -e
cp plain.c leak.c /tmp
cd /tmp
test ! -e /etc/ld.so.preload
test -z "${LD_PRELOAD-}"

gcc -o plain plain.c
echo "libraries: $(ldd plain | grep -c -v -e vdso -e /libc.so -e /ld-linux)"
echo "env -i: $(env -i ls -l plain.c | cut -c1)"
gcc -static -o static plain.c
echo "static: $(./static)"
musl-gcc -o musl plain.c
echo "musl: $(./musl)"

gcc -fsanitize=address -o leak leak.c
echo "sanitizer: $(./leak 2>&1 | grep -c 'SUMMARY.* 7 byte(s) leaked')"
echo "strace: $(strace -f -e trace=write sh -c './plain; true' 2>&1 >/dev/null | grep -c 'write(1, "ran')"
