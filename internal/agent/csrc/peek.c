/* Reads through a program's pointers without faulting where the runtime only returned an error. */
#include "agent.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * The kernel reads a new signal mask before it looks at what to do with it, so an invalid
 * request changes nothing and tells the two faults apart. Sandboxes allow this call, where many
 * refuse process_vm_readv.
 */
static bool readable(uint64_t address)
{
	int saved = errno;
	uint64_t page = address & -(uint64_t)PAGE_BYTES;
	bool is = page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) && errno == EINVAL;

	errno = saved;
	return is;
}

bool gt_peek(void *to, uint64_t from, size_t bytes)
{
	/* Nothing that is captured is longer than a page. */
	if (!readable(from) || !readable(from + bytes - 1))
		return false;
	memcpy(to, (const void *)from, bytes);
	return true;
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
		if (!trusted && !readable(text + length))
			return 0;
		size_t n = strnlen((const char *)text + length, in_page);
		length += n;
		if (n < in_page)
			break;
	}
	return GT_CAPTURED | (length < most ? length : GT_CAPTURED_CUT | most);
}
