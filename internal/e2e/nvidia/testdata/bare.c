/* The floor: a client of CUPTI that keeps nothing. With CALLS, it asks for calls as well as GPU work. */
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
	return !atexit(flush);
}
