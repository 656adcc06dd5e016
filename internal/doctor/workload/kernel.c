/* The self-test's kernel, as C for the GPUs that are known and as HIP for the rest. */
#ifdef __HIPCC_RTC__
#define KERNEL extern "C" __global__
#else
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))
#endif

/* On a GPU it lasts roughly that long. The software GPU goes by "spin" in the name, and is exact. */
KERNEL void self_test_spin(unsigned long ns, unsigned *mark, unsigned value)
{
	for (unsigned long i = 0; i < ns / 16; i++)
		__asm__ volatile("s_nop 7");
	*mark = value;
}
