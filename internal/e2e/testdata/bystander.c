/* A program with no use for a GPU, which asks whether HIP is there and echoes what it was given. */
#include <dlfcn.h>
#include <stdio.h>

extern int hipGetDeviceCount(int *) __attribute__((weak));
extern int hsa_init(void) __attribute__((weak));

int main(int argc, char **argv)
{
	printf("weak: %d %d\n", hipGetDeviceCount != NULL, hsa_init != NULL);
#ifndef STATIC
	static const char *const names[] = {"hipGetDeviceCount", "hsa_init", "roctxRangePushA", "ncclAllReduce", "puts"};
	for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
		int by_default = dlsym(RTLD_DEFAULT, names[i]) != NULL, failed = dlerror() != NULL;
		printf("%s: %d %d %d\n", names[i], by_default, failed, dlsym(RTLD_NEXT, names[i]) != NULL);
		dlerror();
	}
#endif
	for (int i = 1; i < argc; i++)
		printf("[%s]\n", argv[i]);
	for (int c; (c = getchar()) != EOF;)
		putchar(c);
	fputs("said on stderr\n", stderr);
	return 42;
}
