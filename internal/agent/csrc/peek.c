/* Reads through a program's pointers without faulting where the runtime only returned an error. */
#include "agent.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool gt_peek(void *to, uint64_t from, size_t bytes)
{
	int saved = errno;
	struct iovec local = {to, bytes}, remote = {(void *)from, bytes};
	long got = syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0);

	errno = saved;
	return got == (long)bytes;
}

uint64_t gt_measure(uint64_t text, bool trusted)
{
	/* Half a record's text each, for the few functions that take two strings. */
	const size_t most = GT_MAX_TEXT / 2;
	size_t length = 0;

	if (!text)
		return 0;
	while (length < most) {
		size_t in_page = PAGE_BYTES - (text + length) % PAGE_BYTES;
		if (!trusted && !gt_peek(&(char){0}, text + length, 1))
			return 0;
		size_t n = strnlen((const char *)text + length, in_page);
		length += n;
		if (n < in_page)
			break;
	}
	return GT_CAPTURED | (length < most ? length : GT_CAPTURED_CUT | most);
}
