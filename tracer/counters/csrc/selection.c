/* Which kernels are counted, by the address of their descriptor. */
#include "counters.h"

#include <regex.h>
#include <stdlib.h>

enum { BUCKET_BITS = 12 };

static enum { NONE, ALL, MATCHING } selected;
static regex_t pattern;
static char *(*demangle)(const char *symbol, char *buffer, size_t *length, int *status);

/* Entries never leave their bucket, so readers need no lock. */
static struct kernel {
	struct kernel *next;
	uint64_t object;
	uint32_t launches;
	bool counted;
} *buckets[1 << BUCKET_BITS];

static struct kernel **bucket(uint64_t object)
{
	return &buckets[object * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS)];
}

static struct kernel *find(uint64_t object)
{
	struct kernel *k = load_acquire(bucket(object));

	while (k && k->object != object)
		k = k->next;
	return k;
}

void gt_select_kernels(const char *text)
{
	if (!text || !*text)
		selected = ALL;
	else if (!regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB))
		selected = MATCHING;
	else
		gt_refuse_counters(GT_NO_DEVICE, "the C library does not accept --counter-kernels ", text);
	demangle = (__typeof__(demangle))gt_find_symbol("__cxa_demangle", NULL); /* ROCr needs libstdc++ */
}

static bool matches(const char *symbol)
{
	int status;
	char *name = demangle && !strncmp(symbol, "_Z", 2) ? demangle(symbol, NULL, NULL, &status) : NULL;
	bool found = !regexec(&pattern, symbol, 0, NULL, 0) || (name && !regexec(&pattern, name, 0, NULL, 0));

	free(name);
	return found;
}

void gt_counters_kernel(uint64_t object, char *symbol, size_t length)
{
	static const char runtimes[] = "__amd_rocclr_";

	if (selected == NONE)
		return;
	symbol[length >= 3 && !memcmp(symbol + length - 3, ".kd", 3) ? length - 3 : length] = 0;
	bool counted = strncmp(symbol, runtimes, sizeof runtimes - 1) && (selected == ALL || matches(symbol));
	struct kernel *k = find(object); /* one that was unloaded from this address */
	if (k) {
		store_relaxed(&k->launches, 0);
		store_relaxed(&k->counted, counted);
	} else if (counted && (k = malloc(sizeof *k))) {
		*k = (struct kernel){load_relaxed(bucket(object)), object, 0, true};
		while (!__atomic_compare_exchange_n(bucket(object), &k->next, k, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
			;
	}
}

bool gt_count_launch(uint64_t object, uint32_t *earlier)
{
	struct kernel *k = find(object);

	if (!k || !load_relaxed(&k->counted))
		return false;
	*earlier = __atomic_fetch_add(&k->launches, 1, __ATOMIC_RELAXED);
	return true;
}
