/* The hand-over: one sealed memory file, sent once over the recorder's socket. */
#include "agent.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* Newer than the oldest C library that the agent runs on. */
enum {
	CLOEXEC_AND_SEALABLE = 3,
	ADD_SEALS = 1033,
	SEAL_SIZE = 2 | 4,
	WIPE_ON_FORK = 18,
};

struct gt_process gt_process;
static uint32_t closed_gate, generations;

uint64_t gt_boottime(void)
{
	struct timespec t;

	clock_gettime(CLOCK_BOOTTIME, &t);
	return (uint64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

/* A raw system call, because nanosleep would let the thread be cancelled here. */
void gt_sleep(uint64_t ns)
{
	int saved = errno;

	syscall(SYS_nanosleep, &(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
	errno = saved;
}

static size_t segment_bytes(uint32_t chunks)
{
	return GT_CHUNKS_OFFSET + (size_t)chunks * GT_CHUNK_BYTES;
}

/* The parent's memory, kept outside gt_process so that it survives the wipe. */
static struct gt_segment *inherited;
static size_t inherited_bytes;

/*
 * The child starts afresh. Private memory takes the place of the parent's segment, since the
 * call that forked may still return through its frame.
 */
static void after_fork(void)
{
	if (inherited)
		(void)mmap(inherited, inherited_bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
	inherited = NULL;
	memset(&gt_process, 0, sizeof gt_process);
}

static bool send_file(const struct sockaddr_un *address, int file)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), failed;

	if (fd < 0)
		return false;
	/* The backlog fills only while the recorder is stopped. */
	uint64_t give_up = gt_boottime() + GT_PATIENCE_NS;
	while ((failed = connect(fd, (const struct sockaddr *)address, sizeof *address)) &&
	       errno == EAGAIN && gt_boottime() < give_up)
		gt_sleep(1000000);

	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof file)];
	} control;
	memset(&control, 0, sizeof control);
	control.header.cmsg_len = CMSG_LEN(sizeof file);
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(&control.header), &file, sizeof file);
	struct msghdr message = {
		.msg_iov = &(struct iovec){"", 1},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof control,
	};
	/* A connection with no file tells the recorder that this process goes untraced. */
	bool sent = !failed && file >= 0 && sendmsg(fd, &message, MSG_NOSIGNAL) == 1;
	close(fd);
	return sent;
}

/* Returns a sealed file of that size, or -1. */
static int create_file(size_t bytes)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < bytes)
		return -1; /* ftruncate would raise SIGXFSZ */
	int file = syscall(SYS_memfd_create, "gotrace", CLOEXEC_AND_SEALABLE);
	if (file >= 0 && (ftruncate(file, bytes) || fcntl(file, ADD_SEALS, SEAL_SIZE))) {
		close(file);
		return -1;
	}
	return file;
}

/* The recorder keeps a file beside its socket while the window is closed. */
static bool starts_open(const char *socket_path)
{
	char path[sizeof(struct sockaddr_un) + sizeof ".paused"];

	snprintf(path, sizeof path, "%s.paused", socket_path);
	return access(path, F_OK);
}

static struct gt_segment *hand_over(void)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	char *text = getenv("GOTRACE_AGENT");

	if (!text)
		return NULL;
	uint32_t settings = strtoul(text, &text, 10);
	uint32_t budget = *text == ':' ? strtoul(text + 1, &text, 10) : 0;
	if (*text++ != ':' || strlen(text) >= sizeof address.sun_path ||
	    budget > GT_MAX_CHUNKS - GT_SPARE_CHUNKS)
		return NULL;
	strcpy(address.sun_path, text);

	uint32_t chunks = budget + GT_SPARE_CHUNKS;
	size_t bytes = segment_bytes(chunks);
	int file = create_file(bytes);
	struct gt_segment *segment =
		file < 0 ? MAP_FAILED : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (segment != MAP_FAILED) {
		madvise(segment, bytes, MADV_DONTDUMP);
		segment->magic = GT_MAGIC;
		segment->chunks = chunks;
		segment->settings = settings;
		segment->gate = segment->started_open = starts_open(text);
		segment->heartbeat = gt_boottime();
		segment->budget = budget / 8; /* until the recorder shares it out */
	}
	bool sent = send_file(&address, segment == MAP_FAILED ? -1 : file);
	if (file >= 0)
		close(file);
	if (!sent) {
		if (segment != MAP_FAILED)
			munmap(segment, bytes);
		return NULL;
	}
	gt_process.settings = settings;
	gt_process.chunks = chunks;
	inherited_bytes = bytes;
	return inherited = segment;
}

/* The recorder takes the rank from the environment, and stores only what its allow-list names. */
static void introduce(void)
{
	struct gt_process_info info = {.header.kind = GT_KIND_PROCESS};
	char *text = malloc(GT_MAX_TEXT);
	size_t length = 0;

	strncpy((char *)info.name, program_invocation_short_name, sizeof info.name - 1);
	for (char **entry = environ; text && entry && *entry; entry++) {
		size_t size = strlen(*entry) + 1;
		if (size < 1024 && length + size <= GT_MAX_TEXT) {
			memcpy(text + length, *entry, size);
			length += size;
		}
	}
	gt_emit(&info, sizeof info, text ? text : "", length);
	free(text);
}

bool gt_connect(void)
{
	if (load_acquire(&gt_process.gate))
		return gt_process.segment;
	if (__atomic_exchange_n(&gt_process.connecting, 1, __ATOMIC_ACQUIRE)) {
		while (!load_acquire(&gt_process.gate))
			gt_sleep(50000);
		return gt_process.segment;
	}
	int saved = errno, cancellation;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	if (!generations++) {
		/* The wipe also covers _Fork and a raw clone, which run no handlers. */
		madvise(&gt_process, sizeof gt_process, WIPE_ON_FORK);
		pthread_atfork(NULL, NULL, after_fork);
		gt_rings_start();
	}
	struct gt_segment *segment = gt_process.segment = hand_over();
	if (segment)
		store_relaxed(&gt_process.generation, generations);
	store_release(&gt_process.gate, segment ? &segment->gate : &closed_gate);
	if (segment)
		introduce();
	pthread_setcancelstate(cancellation, NULL);
	errno = saved;
	return segment;
}
