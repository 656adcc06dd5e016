/* Stands in for the SDK's ROCTx library, which cannot be installed: its symbols have no versions. */
#include <stdint.h>

static __thread int depth;
static uint64_t ranges;

void roctxMarkA(const char *text) { (void)text; }
int roctxRangePushA(const char *text) { return (void)text, depth++; }
int roctxRangePop(void) { return depth ? --depth : -1; }
uint64_t roctxRangeStartA(const char *text) { return (void)text, ++ranges; }
void roctxRangeStop(uint64_t range) { (void)range; }
