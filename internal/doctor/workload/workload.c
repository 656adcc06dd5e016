/*
 * The self-test's program: known work on each GPU, and a line of JSON with what HIP itself says of it.
 * usage: workload LIBAMDHIP64
 *
 * It is built without ROCm and looks each function up, so it suits any release.
 * Each launch has its own number as the x of its grid, by which the trace is matched to it.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TIMED = 8, BURST = 1000, NODES = 3, REPLAYS = 5, COPY_BYTES = 8 << 20, PATIENCE_SECONDS = 300 };
enum { TO_DEVICE = 1, TO_HOST = 2 };

static const char source[] = {
#embed "kernel.c" suffix(, 0)
};

/* scripts/build-probes makes this list. */
static const struct {
	const char *arch, *code;
	size_t bytes;
} compiled[] = {
#include "compiled.h"
};

static void *hip, *kernel, *memory;

static _Noreturn void fail(const char *what, const char *why)
{
	printf("\n%s: %s\n", what, why);
	exit(1);
}

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function)
		fail(name, "this HIP does not have it");
	return function;
}

static void check(const char *name, int status)
{
	if (status)
		fail(name, ((const char *(*)(int))find(hip, "hipGetErrorName"))(status));
}

/* With no prototype, each argument must have the width of its parameter. */
#define TRY(library, name, ...) ((int (*)())find(library, #name))(__VA_ARGS__)
#define HIP(name, ...) check(#name, TRY(hip, name, __VA_ARGS__))

static uint64_t now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_BOOTTIME, &t);
	return t.tv_sec * 1000000000ull + t.tv_nsec;
}

/* For a GPU that is newer than gotrace. HIP's compiler is in its own library, or in one beside it. */
static const void *compile(const char *hip_path, const char *arch)
{
	const char *name = strrchr(hip_path, '/');
	char beside[4096];
	void *program, *code;
	size_t bytes;

	snprintf(beside, sizeof beside, "%.*s/libhiprtc%s", (int)(name - hip_path), hip_path, strstr(name, ".so"));
	void *rtc = dlopen(beside, RTLD_NOW) ?: hip;
	if (TRY(rtc, hiprtcCreateProgram, &program, source, "kernel.hip", 0, NULL, NULL) ||
	    TRY(rtc, hiprtcCompileProgram, program, 0, NULL) || TRY(rtc, hiprtcGetCodeSize, program, &bytes) ||
	    !(code = malloc(bytes)) || TRY(rtc, hiprtcGetCode, program, code))
		fail(arch, "gotrace has no kernel for this GPU, and hiprtc cannot compile one");
	return code;
}

static void load_kernel(const char *hip_path, int device)
{
	/* Releases differ in where the architecture's name is, after the model's. */
	enum { MODEL_BYTES = 256 };
	_Alignas(8) char properties[4096] = {0};
	const void *code = NULL;
	void *module;

	HIP(hipGetDeviceProperties, properties, device);
	char *arch = memmem(properties + MODEL_BYTES, sizeof properties - MODEL_BYTES, "gfx", 3) ?: properties;
	arch[strcspn(arch, ":")] = 0;
	for (size_t i = 0; i < sizeof compiled / sizeof *compiled && !getenv("GOTRACE_HIPRTC"); i++)
		if (!strcmp(compiled[i].arch, arch)) /* HIP would look for the file behind mapped code, and this program has none */
			code = memcpy(malloc(compiled[i].bytes), compiled[i].code, compiled[i].bytes);
	HIP(hipModuleLoadData, &module, code ?: compile(hip_path, arch));
	HIP(hipModuleGetFunction, &kernel, module, "self_test_spin");
}

static unsigned launches;

static void launch(void *stream, uint64_t ns, void *start, void *stop)
{
	/* Before ROCm 6 the function had only a C++ name. */
	static const char mangled[] = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";
	unsigned number = ++launches;
	void *args[] = {&ns, &memory, &number};

	if (!start) {
		HIP(hipModuleLaunchKernel, kernel, number, 1, 1, 1, 1, 1, 0, stream, args, NULL);
		return;
	}
	int (*timed)() = (int (*)())dlsym(hip, "hipExtModuleLaunchKernel");
	if (!timed)
		timed = (int (*)())find(hip, mangled);
	check("hipExtModuleLaunchKernel", timed(kernel, number, 1, 1, 1, 1, 1, (size_t)0, stream, args, NULL, start, stop, 0));
}

static void *new_event(void)
{
	void *event;

	HIP(hipEventCreate, &event);
	return event;
}

static double elapsed_ns(void *from, void *to)
{
	float ms;

	/* On ROCm 5.2 an event may not be ready yet when its stream has been waited for. */
	HIP(hipEventSynchronize, from);
	HIP(hipEventSynchronize, to);
	HIP(hipEventElapsedTime, &ms, from, to);
	return ms * 1e6;
}

/* Kernels of different lengths, each with events of its own, and with a recorded event on each side. */
static void time_kernels(void *stream)
{
	void *starts[TIMED], *stops[TIMED], *between[TIMED + 1];

	for (int i = 0; i <= TIMED; i++) {
		HIP(hipEventRecord, between[i] = new_event(), stream);
		if (i < TIMED)
			launch(stream, 40000 << i, starts[i] = new_event(), stops[i] = new_event());
	}
	HIP(hipStreamSynchronize, stream);
	printf("\"timed\": [");
	for (int i = 0; i < TIMED; i++)
		printf("%s{\"duration_ns\": %.0f, \"next_event_ns\": %.0f}", i ? ", " : "",
		       elapsed_ns(starts[i], stops[i]), elapsed_ns(between[0], between[i + 1]));
	printf("], ");
}

/* Many kernels on one stream, and as many on another that waits for it. */
static void burst(void *first, void *second)
{
	void *done = new_event();

	for (int i = 0; i < BURST; i++)
		launch(first, 0, NULL, NULL);
	HIP(hipEventRecord, done, first);
	HIP(hipStreamWaitEvent, second, done, 0);
	for (int i = 0; i < BURST; i++)
		launch(second, 0, NULL, NULL);
	HIP(hipStreamSynchronize, second);
}

static void replay(void *stream)
{
	void *graph, *executable;
	size_t nodes;

	HIP(hipStreamBeginCapture, stream, 0);
	for (int i = 0; i < NODES; i++)
		launch(stream, 0, NULL, NULL);
	HIP(hipStreamEndCapture, stream, &graph);
	/* The oldest releases do not capture a module's kernels, but run them at once. */
	HIP(hipGraphGetNodes, graph, NULL, &nodes);
	printf("\"nodes\": %d, \"replays\": %d, ", NODES, nodes ? REPLAYS : 0);
	HIP(hipGraphInstantiate, &executable, graph, NULL, NULL, (size_t)0);
	for (int i = 0; i < REPLAYS; i++)
		HIP(hipGraphLaunch, executable, stream);
	HIP(hipStreamSynchronize, stream);
}

/* Returns whether the bytes came back as they went. */
static bool copy(void *stream)
{
	uint8_t *out, *back;

	HIP(hipHostMalloc, &out, (size_t)2 * COPY_BYTES, 0);
	back = out + COPY_BYTES;
	for (int i = 0; i < COPY_BYTES; i++)
		out[i] = i % 251;
	HIP(hipMemcpyAsync, memory, out, (size_t)COPY_BYTES, TO_DEVICE, stream);
	HIP(hipMemcpyAsync, back, memory, (size_t)COPY_BYTES, TO_HOST, stream);
	HIP(hipStreamSynchronize, stream);
	return !memcmp(out, back, COPY_BYTES);
}

static void test(const char *hip_path, int device)
{
	void *first, *second;
	unsigned mark;

	HIP(hipSetDevice, device);
	load_kernel(hip_path, device);
	HIP(hipMalloc, &memory, (size_t)COPY_BYTES);
	HIP(hipStreamCreate, &first);
	HIP(hipStreamCreate, &second);
	launches = 0;
	printf("{\"device\": %d, \"before_ns\": %lu, ", device, now());
	time_kernels(first);
	burst(first, second);
	printf("\"burst\": %d, ", BURST);
	replay(first);
	printf("\"after_ns\": %lu, ", now());
	HIP(hipMemcpy, &mark, memory, sizeof mark, TO_HOST);
	bool copied = copy(first);
	printf("\"computed\": %s, \"copied\": %s, \"copy_bytes\": %d}\n", mark == launches ? "true" : "false",
	       copied ? "true" : "false", COPY_BYTES);
}

int main(int argc, char **argv)
{
	int devices;

	alarm(PATIENCE_SECONDS);
	if (argc != 2 || !(hip = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL)))
		fail("HIP does not load", argc == 2 ? dlerror() : "no path");
	HIP(hipGetDeviceCount, &devices);
	for (int device = 0; device < devices; device++)
		test(argv[1], device);
}
