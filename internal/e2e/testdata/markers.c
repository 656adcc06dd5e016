/* Marks and ranges through ROCTx: linked, or loaded from the path in the first argument. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "expect.h"

void roctxMarkA(const char *);
int roctxRangePushA(const char *);
int roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t);

#ifdef LINKED
#define ROCTX(name) name
#else
static void *library;
#define ROCTX(name) ((__typeof__(&name))dlsym(library, #name))
#endif

static void *stop(void *range)
{
	ROCTX(roctxRangeStop)(*(uint64_t *)range);
	return NULL;
}

int main(int argc, char **argv)
{
	static char long_text[(64 << 10) + 1];
	pthread_t other;

	EXPECT(argc == 2 && argv[1]);
#ifndef LINKED
	EXPECT(library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL));
#endif
	printf("%d", ROCTX(roctxRangePushA)("outer"));
	uint64_t crossing = ROCTX(roctxRangeStartA)("crossing");
	printf(" %d", ROCTX(roctxRangePushA)("inner"));
	ROCTX(roctxMarkA)("mark");
	printf(" %d", ROCTX(roctxRangePop)());
	printf(" %d", ROCTX(roctxRangePop)());
	printf(" %d\n", ROCTX(roctxRangePop)());
	OK(pthread_create(&other, NULL, stop, &crossing));
	OK(pthread_join(other, NULL));

	const char *texts[] = {"=\"quoted\", \\ <b>\n\x1b[31m\x01", "\xff\xfe invalid", memset(long_text, 'x', 64 << 10)};
	for (size_t i = 0; i < 3; i++) {
		ROCTX(roctxRangePushA)(texts[i]);
		ROCTX(roctxRangePop)();
	}
}
