// Spends three quarters of its time in one function, and prints how long all took.
#include "expect.h"

namespace solver {
template <int N> __attribute__((noinline)) uint64_t hot(uint64_t rounds)
{
	volatile uint64_t x = N; // on the stack, so that a leaf has a frame too
	uint64_t y = x;
	while (rounds--)
		asm volatile("imul %0, %0" : "+r"(y));
	return x = y;
}

__attribute__((noinline)) uint64_t step(uint64_t rounds) { return hot<3>(3 * rounds) + hot<1>(rounds); }
} // namespace solver

int main(int, char **argv)
{
	uint64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	for (int i = 0; i < atoi(argv[1]); i++)
		solver::step(1000000);
	printf("%lu\n", clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start);
}
