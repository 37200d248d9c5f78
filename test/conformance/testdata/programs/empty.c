// Writes nothing to standard output and standard error in each way, and then says so.
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

int main(void) {
	struct iovec empty[] = {{"", 0}, {"", 0}};
	if (write(1, "", 0) != 0 || write(dup(1), "", 0) != 0 || writev(1, empty, 0) != 0 || writev(1, empty, 2) != 0)
		return 1;
	fprintf(stderr, "%.0d", 0); // musl makes an empty writev of this
	struct iovec late[] = {{"", 0}, {"went on\n", 8}};
	return writev(1, late, 2) != 8;
}
