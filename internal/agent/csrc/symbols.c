/*
 * Finds the function behind a wrapper by reading the loaded libraries' own symbol tables.
 * dlsym would not do: it cannot see a library that was loaded with RTLD_LOCAL, and file names
 * would not do, since wheels rename their copies.
 */
#include "agent.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

enum { HIDDEN_VERSION = 0x8000 };

struct object {
	uintptr_t base;
	const Elf64_Sym *symbols;
	const char *names;
	const uint16_t *versions;
	const uint32_t *gnu_hash, *hash;
};

static struct object read_object(const struct dl_phdr_info *info)
{
	struct object o = {.base = info->dlpi_addr};

	for (int i = 0; i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type != PT_DYNAMIC)
			continue;
		for (const Elf64_Dyn *d = (void *)(o.base + info->dlpi_phdr[i].p_vaddr); d->d_tag; d++) {
			/* glibc relocates these in place; musl and the vDSO do not. */
			const void *at = (void *)(d->d_un.d_ptr + (d->d_un.d_ptr < o.base ? o.base : 0));
			switch (d->d_tag) {
			case DT_SYMTAB:   o.symbols = at; break;
			case DT_STRTAB:   o.names = at; break;
			case DT_VERSYM:   o.versions = at; break;
			case DT_GNU_HASH: o.gnu_hash = at; break;
			case DT_HASH:     o.hash = at; break;
			}
		}
	}
	return o;
}

static void *defined(const struct object *o, uint32_t index, const char *name)
{
	const Elf64_Sym *s = &o->symbols[index];

	if (s->st_shndx == SHN_UNDEF || ELF64_ST_TYPE(s->st_info) != STT_FUNC ||
	    (o->versions && o->versions[index] & HIDDEN_VERSION) || gt_compare(o->names + s->st_name, name))
		return NULL;
	return (void *)(o->base + s->st_value);
}

static void *look_up(const struct object *o, const char *name)
{
	void *found = NULL;

	if (!o->symbols || !o->names)
		return NULL;
	if (!o->gnu_hash) {
		for (uint32_t i = 0; o->hash && i < o->hash[1] && !found; i++)
			found = defined(o, i, name);
		return found;
	}
	uint32_t hash = 5381, count = o->gnu_hash[0], first = o->gnu_hash[1];
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;
	const uint32_t *buckets = o->gnu_hash + 4 + 2 * o->gnu_hash[2], *chain = buckets + count;
	for (uint32_t i = count ? buckets[hash % count] : 0; i && i >= first; i++)
		if ((found = defined(o, i, name)) || chain[i - first] & 1)
			break;
	return found;
}

static bool is_agent(const struct dl_phdr_info *info)
{
	for (int i = 0; i < info->dlpi_phnum; i++)
		if (info->dlpi_phdr[i].p_type == PT_LOAD &&
		    (uintptr_t)&gt_process - (info->dlpi_addr + info->dlpi_phdr[i].p_vaddr) <
			    info->dlpi_phdr[i].p_memsz)
			return true;
	return false;
}

struct search {
	const char *name, *path, *agent;
	void *found;
};

static int search_object(struct dl_phdr_info *info, size_t size, void *data)
{
	struct search *s = data;

	(void)size;
	if (!s->agent) {
		s->agent = is_agent(info) ? info->dlpi_name : NULL;
		return 0;
	}
	struct object o = read_object(info);
	s->path = info->dlpi_name;
	s->found = look_up(&o, s->name);
	return s->found != NULL;
}

void *gt_find_symbol(const char *name, const char **path)
{
	struct search s = {.name = name};

	dl_iterate_phdr(search_object, &s);
	if (path)
		*path = s.path;
	return s.found;
}

const char *gt_own_path(void)
{
	struct search s = {.name = ""};

	dl_iterate_phdr(search_object, &s);
	return s.agent;
}

const struct gt_api *gt_api(uint32_t api)
{
	switch (api) {
	case GT_API_CUDA:  return &gt_cuda;
	case GT_API_HIP:   return &gt_hip;
	case GT_API_HSA:   return &gt_hsa;
	case GT_API_RCCL:  return &gt_rccl;
	case GT_API_ROCTX: return &gt_roctx;
	default:           return NULL;
	}
}

/* Keeps a library loaded, now that wrappers point into it, and names it to the recorder. */
static void adopt(uint32_t api, const char *path)
{
	static const char *last[GT_API_COUNT];

	if (__atomic_exchange_n(&last[api], path, __ATOMIC_RELAXED) == path)
		return;
	dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
	struct gt_text library = {.header = {.kind = GT_KIND_LIBRARY, .id = api}};
	gt_emit(&library, sizeof library, path, strlen(path));
}

void *gt_resolve(uint32_t api, uint32_t id)
{
	const struct gt_api *table = gt_api(api);
	const struct gt_function *f = &table->functions[id];
	const char *path;
	void *real = load_relaxed(&table->next[id]);

	if (real)
		return real;
	real = gt_find_symbol(f->name, &path);
	if (!real && *f->alias)
		real = gt_find_symbol(f->alias, &path);
	if (real) {
		int saved = errno;
		adopt(api, path);
		store_relaxed(&table->next[id], real);
		errno = saved;
	}
	return real;
}

void *gt_require(uint32_t api, uint32_t id)
{
	void *real = gt_resolve(api, id);

	if (real)
		return real;
	dprintf(STDERR_FILENO, "gotrace: symbol lookup error: no loaded library defines %s\n",
		gt_api(api)->functions[id].name);
	_exit(127);
}
