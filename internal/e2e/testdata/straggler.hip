// An MPI job in which rank 3 is late for every all-reduce. The software GPU runs no code, so the
// all-reduce is a kernel that lasts until a moment on which the ranks have agreed.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#include <mpi/mpi.h>

#include "expect.h"

extern "C" __attribute__((weak)) int roctxRangePushA(const char *);
extern "C" __attribute__((weak)) int roctxRangePop();

__global__ void spin_gemm(uint64_t) {}
__global__ void ncclDevKernel_spin(uint64_t) {}

int main(int argc, char **argv)
{
	int rank;
	OK(MPI_Init(&argc, &argv));
	OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
	for (int step = 0; step < 8; step++) {
		spin_gemm<<<1, 1>>>(1000000);
		OK(hipDeviceSynchronize());
		int64_t end = clock_ns(CLOCK_BOOTTIME) + 150000000;
		OK(MPI_Allreduce(MPI_IN_PLACE, &end, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD));
		if (rank == 3) {
			roctxRangePushA("slow disk");
			usleep(120000);
			roctxRangePop();
		}
		ncclDevKernel_spin<<<1, 1>>>(std::max<int64_t>(end - clock_ns(CLOCK_BOOTTIME), 1000));
		OK(hipDeviceSynchronize());
	}
	OK(MPI_Finalize());
}
