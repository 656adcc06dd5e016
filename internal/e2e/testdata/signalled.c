/* Prints each signal as it comes, and "quiet" for each line of stdin once no more are coming. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void note(int sig)
{
	char line[] = {'0' + sig / 10, '0' + sig % 10, '\n'};
	if (write(1, line, sizeof line) < 0)
		_exit(1);
}

int main(void)
{
	for (int sig = 1; sig <= SIGRTMAX; sig++)
		sigaction(sig, &(struct sigaction){.sa_handler = note, .sa_flags = SA_RESTART}, NULL);
	do {
		while (usleep(100000) && errno == EINTR)
			;
		dprintf(1, "quiet\n");
	} while (getchar() != EOF);
}
