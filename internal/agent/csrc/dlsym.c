/*
 * dlsym, so that programs which look functions up by name get the wrappers too.
 *
 * The real dlsym decides RTLD_NEXT and RTLD_DEFAULT by its caller's address. Every lookup that
 * the agent does not answer itself therefore reaches it by a jump, with the stack as it was.
 */
#include "agent.h"

#include <dlfcn.h>

#pragma weak dlvsym /* musl has none */

typedef void *lookup_fn(void *, const char *);

/* Either a function to jump to, or the result. */
struct route {
	lookup_fn *jump;
	void *result;
};

__asm__(".text\n"
	".globl dlsym\n"
	".type dlsym, @function\n"
	"dlsym:\n"
	".cfi_startproc\n"
	"	endbr64\n"
	"	mov (%rsp), %rdx\n"
	"	push %rdi\n"
	"	push %rsi\n"
	"	push %rsi\n" /* aligns the stack */
	".cfi_adjust_cfa_offset 24\n"
	"	call gt_route_lookup\n"
	"	pop %rsi\n"
	"	pop %rsi\n"
	"	pop %rdi\n"
	".cfi_adjust_cfa_offset -24\n"
	"	test %rax, %rax\n"
	"	jz 1f\n"
	"	jmp *%rax\n"
	"1:	mov %rdx, %rax\n"
	"	ret\n"
	".cfi_endproc\n"
	".size dlsym, . - dlsym\n");

/* A sanitizer's runtime calls dlsym before it is ready to check anything. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

/* The C library's, or that of a later preloaded library that hooks it too. */
static UNCHECKED lookup_fn *next_dlsym(void)
{
	static lookup_fn *known;
	lookup_fn *next = load_relaxed(&known);

	if (next)
		return next;
	if (dlvsym) {
		next = (lookup_fn *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
		next = (lookup_fn *)next(RTLD_NEXT, "dlsym");
	} else {
		next = (lookup_fn *)gt_find_symbol("dlsym", NULL);
	}
	store_relaxed(&known, next);
	return next;
}

static UNCHECKED bool starts_with(const char *text, const char *prefix)
{
	while (*prefix && *prefix == *text)
		prefix++, text++;
	return !*prefix;
}

static bool find_export(const char *name, uint32_t *api, uint32_t *id)
{
	for (*api = 0; *api < GT_API_COUNT; ++*api) {
		const struct gt_api *table = gt_api(*api);
		for (size_t low = 0, high = table ? table->export_count : 0; low < high;) {
			size_t middle = (low + high) / 2;
			int order = gt_compare(name, table->exports[middle].symbol);
			*id = table->exports[middle].id;
			if (!order)
				return true;
			if (order < 0)
				high = middle;
			else
				low = middle + 1;
		}
	}
	return false;
}

/* RTLD_DEFAULT also covers the libraries that were loaded, locally, with the caller. */
static void *in_scope_of(const void *caller, const char *name)
{
	Dl_info info;
	void *handle = dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	void *found = handle ? next_dlsym()(handle, name) : NULL;

	if (handle)
		dlclose(handle);
	return found;
}

static bool is_in_roctx(void *function)
{
	Dl_info info;

	return dladdr(function, &info) && strstr(info.dli_fname, "roctx");
}

static __attribute__((noinline)) struct route route_export(void *handle, const char *name, const void *caller)
{
	lookup_fn *lookup = next_dlsym();
	uint32_t api, id;

	if (!find_export(name, &api, &id))
		return (struct route){lookup, NULL};
	void *wrapper = gt_api(api)->functions[id].wrapper;
	/* Where the agent's symbol has no version it is visible, but must not seem to be the library's. */
	if (lookup(RTLD_DEFAULT, name) == wrapper && !gt_resolve(api, id))
		return (struct route){NULL, lookup(RTLD_NEXT, name)};
	/* A hook that asks for the next function was reached through the wrapper already. */
	if (handle == RTLD_NEXT)
		return (struct route){lookup, NULL};

	void *found = lookup(handle, name);
	if (!found && handle == RTLD_DEFAULT)
		found = in_scope_of(caller, name);
	if (!found)
		return (struct route){lookup, NULL}; /* to fail as it would have */
	void *real = gt_resolve(api, id);
	/* The two ROCTx libraries are interchangeable. */
	if (found == real || found == wrapper || (api == GT_API_ROCTX && is_in_roctx(real)))
		return (struct route){NULL, wrapper};
	if (real)
		gt_notice(GT_NOTICE_SECOND_COPY, api);
	return (struct route){NULL, found};
}

__attribute__((used)) UNCHECKED struct route gt_route_lookup(void *handle, const char *name, const void *caller)
{
	static const char prefixes[][8] = {"hip", "__hip", "_Z2", "hsa_", "roctx", "nccl", "msccl", "cupti"};

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (starts_with(name, prefixes[i]))
			return route_export(handle, name, caller);
	return (struct route){next_dlsym(), NULL};
}
