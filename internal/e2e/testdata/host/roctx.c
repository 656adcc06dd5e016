/* A ROCTx for a machine that has none. Like the real one without a tool, it only counts. */
#include <stdint.h>

static __thread int depth;
static _Atomic uint64_t ranges;
const char *volatile last_message;

void roctxMarkA(const char *message) { last_message = message; }
int roctxRangePushA(const char *message) { return last_message = message, depth++; }
int roctxRangePop(void) { return --depth; }
uint64_t roctxRangeStartA(const char *message) { return last_message = message, ++ranges; }
void roctxRangeStop(uint64_t range) { last_message = range ? "" : 0; }
