/* A client of roctracer that asks for HIP calls, ROCTx and GPU work, and keeps none of them. */
#include "expect.h"

enum { DOMAIN_HIP_OPS = 2, DOMAIN_HIP_API = 3, DOMAIN_ROCTX = 5 };
struct pool_properties {
	uint32_t mode;
	size_t buffer_size;
	void *allocate, *allocate_data, *deliver, *deliver_data;
};
int roctracer_enable_domain_callback(int domain, void (*callback)(void), void *data);
int roctracer_open_pool(const struct pool_properties *);
int roctracer_enable_domain_activity(int domain);

static void ignore(void) {}

__attribute__((constructor)) static void start(void)
{
	OK(roctracer_open_pool(&(struct pool_properties){.buffer_size = 1 << 20, .deliver = (void *)ignore}));
	OK(roctracer_enable_domain_callback(DOMAIN_HIP_API, ignore, NULL));
	OK(roctracer_enable_domain_callback(DOMAIN_ROCTX, ignore, NULL));
	OK(roctracer_enable_domain_activity(DOMAIN_HIP_OPS));
}
