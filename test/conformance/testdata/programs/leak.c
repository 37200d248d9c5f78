#include <stdlib.h>
#include <string.h>

// Loses seven bytes, and leaves no copy of their address on the stack.
static void lose(void) { *(volatile char *)malloc(7) = 0; }

static void wipe(void) {
	char stack[1 << 16];
	explicit_bzero(stack, sizeof stack);
}

int main(void) {
	lose();
	wipe();
	return 0;
}
