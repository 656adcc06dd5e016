/* HSA without HIP, in ways that HIP does not use it: plain SCENARIO CODE_OBJECT. */
#include "plain.h"

/* One doorbell for 2,000 packets that lie across the end of the ring. */
static void batch(void)
{
	hsa_queue_t *queue = new_queue(2048);

	for (uint32_t blocks = 1; blocks <= 3 * 2000;) {
		hsa_signal_t done = new_signal(1);
		uint64_t last = 0;
		for (int i = 1; i <= 2000; i++)
			last = put(queue, blocks++, i == 2000 ? done : (hsa_signal_t){0});
		hsa_signal_store_screlease(queue->doorbell_signal, last);
		wait_for(done);
	}
}

/* A small queue kept full by packets that all count down one signal. */
static void counting(void)
{
	hsa_queue_t *queue = new_queue(64);
	hsa_signal_t done = new_signal(1000);

	for (uint32_t blocks = 1; blocks <= 1000; blocks++)
		hsa_signal_store_screlease(queue->doorbell_signal, put(queue, blocks, done));
	wait_for(done);
	OK(hsa_queue_destroy(queue));
}

static void polls(void)
{
	hsa_signal_t signal = new_signal(7);

	for (int i = 0; i < 100000; i++)
		EXPECT(hsa_signal_load_relaxed(signal) == 7);
	EXPECT(hsa_signal_destroy((hsa_signal_t){0}) != HSA_STATUS_SUCCESS);
}

int main(int argc, char **argv)
{
	EXPECT(argc == 3);
	start(argv[2]);
	(!strcmp(argv[1], "batch") ? batch : !strcmp(argv[1], "counting") ? counting : polls)();
	OK(hsa_shut_down());
}
