/*
 * The floor: a client of CUPTI that keeps nothing. It asks for GPU work; with CALLS, for records of
 * all calls too; with CALLBACKS, for the callbacks of launches, which alone give their arguments.
 */
#include <cupti.h>
#include <stdlib.h>

static void request(uint8_t **buffer, size_t *size, size_t *most_records)
{
	*buffer = malloc(*size = 4 << 20);
	*most_records = 0;
}

static void complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
	free(buffer);
}

static void callback(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void flush(void)
{
	cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void)
{
	if (cuptiActivityRegisterCallbacks(request, complete) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
	    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET))
		abort();
	if (getenv("CALLS") && (cuptiActivityEnable(CUPTI_ACTIVITY_KIND_RUNTIME) || cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DRIVER)))
		abort();
	CUpti_SubscriberHandle me;
	if (getenv("CALLBACKS") &&
	    (cuptiSubscribe(&me, callback, NULL) ||
	     cuptiEnableCallback(1, me, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000) ||
	     cuptiEnableCallback(1, me, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)))
		abort();
	return !atexit(flush);
}
