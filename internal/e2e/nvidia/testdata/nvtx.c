#include <nvtx3/nvToolsExt.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	nvtxNameOsThreadA(syscall(SYS_gettid), "trainer");
	nvtxRangePop(); /* with none open */
	nvtxRangePushA("outer");
	nvtxRangePushW(L"wide é€😀");
	nvtxMarkA("mark");
	nvtxRangePop();
	nvtxRangePop();

	/* Ranges of two domains may cross. */
	nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
	nvtxEventAttributes_t event = {
		.version = NVTX_VERSION,
		.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
		.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
		.message.registered = nvtxDomainRegisterStringA(domain, "registered"),
	};
	nvtxRangePushA("first");
	nvtxDomainRangePushEx(domain, &event);
	nvtxRangePop();
	nvtxRangePushA("after");
	nvtxRangePop();
	nvtxDomainRangePop(nvtxDomainCreateA("library"));

	nvtxRangeEnd(nvtxRangeStartA("anywhere"));
}
