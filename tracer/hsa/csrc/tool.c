/* The entry points that ROCr looks for in a tool, and the patching of its tables. */
#include "runtime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Every table starts with its version, whose second word is the table's size in bytes. */
struct table {
	uint32_t major, bytes, step, reserved;
	void *slots[];
};

enum { CORE, AMD, FINALIZER, IMAGE, TOOLS }; /* the root table's slots */
enum { SCRATCH_CALLBACKS = 6, KNOWN_CORE = 125, KNOWN_AMD = 93, KNOWN_IMAGE = 14 };

/* From release 5.3, ROCr loads every library that exports this. */
EXPORT const uint32_t HSA_AMD_TOOL_PRIORITY = 100;

void *gt_runtime[HSA_FUNCTION_COUNT];
static void **places[HSA_FUNCTION_COUNT];
static bool loaded;

static size_t entries(const struct table *t)
{
	return t && t->bytes >= sizeof *t ? (t->bytes - sizeof *t) / sizeof(void *) : 0;
}

static struct table *subtable(struct table *root, size_t which)
{
	return which < entries(root) ? root->slots[which] : NULL;
}

/* The AMD table was reordered twice with no change of version, so its size tells the order. */
static void find_functions(struct table *root)
{
#define PLACE(name, table, slot, slot48, slot51) {table, slot, slot48, slot51},
	static const struct {
		int16_t table, slot, slot48, slot51;
	} known[] = {HSA_FUNCTIONS(PLACE)};

	for (size_t id = 0; id < COUNT_OF(known); id++) {
		struct table *t = subtable(root, known[id].table);
		size_t n = entries(t);
		int slot = known[id].slot;
		if (known[id].table == AMD && n <= 51)
			slot = n <= 48 ? known[id].slot48 : known[id].slot51;
		places[id] = slot >= 0 && (size_t)slot < n && t->slots[slot] ? &t->slots[slot] : NULL;
		gt_runtime[id] = places[id] ? *places[id] : NULL;
	}
	static const size_t sizes[][2] = {{CORE, KNOWN_CORE}, {AMD, KNOWN_AMD}, {IMAGE, KNOWN_IMAGE}};
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		if (entries(subtable(root, sizes[i][0])) > sizes[i][1])
			gt_notice(GT_NOTICE_NEWER_TABLE, entries(subtable(root, sizes[i][0])) - sizes[i][1]);
}

void gt_hook(uint32_t id, void *hook)
{
	if (places[id])
		*places[id] = hook;
}

/* The wrappers go on top, so that they record what the program asked for and not what hooks do. */
static void record_calls(void)
{
	for (size_t id = 0; id < HSA_FUNCTION_COUNT; id++)
		if (places[id]) {
			gt_hsa.next[id] = *places[id];
			*places[id] = gt_hsa.functions[id].wrapper;
		}
}

static void at_exit(void)
{
	if (!loaded)
		return;
	gt_counters_settle(NULL);
	gt_poller_stop();
	gt_collect_all();
}

/* A forked child has no GPU state: the driver gives it none. */
static void after_fork(void)
{
	loaded = false;
	gt_loans_forget();
	gt_poller_forget();
}

EXPORT bool OnLoad(struct table *root, uint64_t version, uint64_t failed_count, const char *const *failed)
{
	static bool registered;
	int saved = errno;

	(void)version, (void)failed_count, (void)failed;
	if (loaded || !gt_connect())
		return true;
	loaded = true;
	if (!registered) {
		registered = true;
		atexit(at_exit); /* HIP 5 never has OnUnload called */
		pthread_atfork(NULL, NULL, after_fork);
	}
	find_functions(root);
	gt_describe_devices();
	if (gt_process.settings & GT_SETTING_GPU) {
		gt_cells_start();
		gt_loans_start();
		gt_counters_start();
		gt_queues_start();
		gt_copies_start();
		gt_code_start();
		gt_memory_start();
		struct table *tools = subtable(root, TOOLS);
		for (size_t i = 0; i < SCRATCH_CALLBACKS && i < entries(tools); i++)
			if (!tools->slots[i]) /* another tool's callback stays */
				tools->slots[i] = (void *)gt_on_scratch;
	}
	if (gt_process.settings & GT_SETTING_HSA)
		record_calls();
	gt_notice(GT_NOTICE_HOOKED, gt_find_symbol("hipRuntimeGetVersion", NULL) != NULL);
	errno = saved;
	return true;
}

EXPORT void OnUnload(void)
{
	if (!loaded)
		return;
	at_exit();
	loaded = false;
	if (gt_process.settings & GT_SETTING_GPU) {
		gt_counters_stop();
		gt_loans_stop();
		gt_cells_stop();
	}
}

/* Release 5.2 finds tools by this variable alone, and some programs overwrite it. */
void gt_hsa_starting(void)
{
	const char *own = gt_own_path(), *tools = getenv("HSA_TOOLS_LIB");
	int saved = errno;
	char *value;

	if (own && !(tools && strstr(tools, "libgotrace")) && gt_connect() &&
	    asprintf(&value, "%s %s", own, tools ? tools : "") >= 0) {
		setenv("HSA_TOOLS_LIB", value, 1);
		free(value);
	}
	errno = saved;
}
