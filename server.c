// SPDX-License-Identifier: MIT
/* A server's life: its threads, its signals, and its end. `add` and `recover` start it. */
#include <link.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "bounded.h"
#include "chain.h"
#include "ctrl.h"
#include "disk.h"
#include "fds.h"
#include "isolate.h"
#include "node.h"
#include "parse.h"
#include "pause.h"
#include "queue.h"
#include "rpc.h"
#include "server.h"
#include "settings.h"
#include "shutdown.h"
#include "state.h"
#include "status.h"
#include "stop.h"
#include "sysfs.h"
#include "tables.h"

#define STACK_SIZE    (256 * KIB)
#define STACK_TOUCHED (4 * KIB)
#define OPEN_WAIT     (5 * SEC)
#define REMOVAL_RETRY 250 /* ms */
/* Within this time, a parent such as sudo may pass on a signal that systemd sent to us both. */
#define RELAY_TIME	    (5 * SEC)
#define FINAL_STAGE_TIMEOUT (10 * SEC) /* to release the disk at the end of a shutdown */

struct thread {
	struct queue q;
	pthread_t handle;
	sem_t go;
};

/* What signals have asked for. */
struct termination {
	bool is_requested, is_forced;
	bool is_due;		     /* the removal is to be tried, or tried again */
	int64_t systemd_signal_time; /* of the last one from systemd, or 0 */
	int status;		     /* of the last try */
};

/* A process serves one device. */
static struct dev *dev;
static struct backing backing;
static bool in_foreground;
static unsigned pauses; /* they nest */
static int (*serve_command)(struct dev *dev, struct call *call);

static struct thread *threads;
static unsigned nr_threads;
static cpu_set_t usable_cpus;
static sem_t fetched;
static int char_fd, listener, signals, stopped, logged;

static int find_usable_cpus(struct settings *set)
{
	cpu_set_t asked;

	if (sched_getaffinity(0, sizeof(usable_cpus), &usable_cpus))
		return fail("cannot read the CPU affinity; at most %d CPUs are supported",
			    MAX_CPUS);
	if (set->cpus && !parse_cpus(set->cpus, &asked))
		CPU_AND(&usable_cpus, &usable_cpus, &asked);
	if (!CPU_COUNT(&usable_cpus))
		return fail("--cpus '%s': this process may use none of those CPUs", set->cpus);
	SET_DEFAULT(set->queues, CPU_COUNT(&usable_cpus));
	return 0;
}

/* Whether the target or a filter has been given a file, which it must find as the caller would. */
static bool opens_a_file(void)
{
	for (int i = 0; i < dev->set.records.count; i++) {
		const struct opt *opt = tables_find_setting(dev->set.records.items[i]);

		if (opt && opt->kind == OPT_FILE)
			return true;
	}
	return false;
}

/* Completes the settings on the way. */
static int open_target_and_filters(bool size_has_fraction)
{
	const struct target *tgt = dev->tgt;
	struct settings *set = &dev->set;
	int status;

	step("opening the target");
	if (!records_get(&set->records, "write-cache"))
		set->write_cache |= tgt->keeps_data;
	backing.physical_size = 4 * KIB; /* not the page size, which mkfs would build into images */
	backing.image_fd = -1;
	status = tgt->open(dev, &backing);
	SET_DEFAULT(set->block_size, 512);
	if (tgt->default_size)
		SET_DEFAULT(set->size, tgt->default_size);
	if (!status)
		status = settings_fit_size(&set->size, size_has_fraction, set->block_size);
	if (!status && tgt->grow)
		status = tgt->grow(dev, &set->size);
	for_each_filter(flt)
		if (!status && (*flt)->open)
			status = (*flt)->open(dev, &backing);
	if (status)
		return status;
	if (!records_get(&set->records, "inline"))
		set->serve_inline = !backing.may_block;
	chain_update();
	return 0;
}

/* Makes this process the server of a device that may not exist yet. */
int server_open(struct dev *device, bool foreground, bool size_has_fraction)
{
	sigset_t all;
	int status;

	dev = device;
	in_foreground = foreground;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	zeroes = map_anonymous(UBLK_MAX_IO_BYTES, PROT_READ);
	if (!zeroes)
		return fail("cannot map memory: %s", strerror(errno));
	/* Older drivers pin what they copy from. For the small zero page, that takes a lock. */
	madvise(zeroes, UBLK_MAX_IO_BYTES, MADV_HUGEPAGE);

	/* Of the caller's mounts, only that of a file which was named should stay busy. */
	if (find_usable_cpus(&dev->set) || (!opens_a_file() && isolate_server()))
		return EXIT_FAILURE;
	status = open_target_and_filters(size_has_fraction);
	fds_release();
	return status || !opens_a_file() ? status : isolate_server();
}

const struct backing *server_backing(void)
{
	return &backing;
}

/* Failing a request goes deeper than serving one, and may have to do so with no memory left. */
static __attribute__((noinline)) void touch_stack(void)
{
	explicit_bzero((char[STACK_TOUCHED]){ 0 }, STACK_TOUCHED);
}

static void *thread_main(void *arg)
{
	struct thread *thread = arg;
	struct queue *q = &thread->q;
	char name[24];
	int err;

	sprintf(name, "ublk-q%u.%u", q->id, q->part); /* `list` finds us by this */
	prctl(PR_SET_NAME, name);
	pace_init(&q->pace);
	touch_stack();
	while (sem_wait(&thread->go))
		;
	err = queue_fetch(q);
	if (!err) {
		sem_post(&fetched);
		err = queue_serve(q);
	}
	/* Without this thread the disk would hang. Without the process, the driver takes over. */
	if (err)
		_exit(fail("%s: queue %u failed: %s", q->dev->path, q->id, strerror(-err)));
	queue_exit(q);
	eventfd_write(stopped, 1);
	return NULL;
}

/* A queue's list in the setting queue_cpus, which may be empty. The caller frees it. */
char *server_saved_cpus(unsigned q_id)
{
	const char *list = dev->set.queue_cpus ? dev->set.queue_cpus : "";

	for (; q_id && *list; list++)
		q_id -= *list == ';';
	return xformat("%.*s", (int)strcspn(list, ";"), list);
}

static void restore_affinity(struct thread *thread)
{
	char *list = server_saved_cpus(thread->q.id);
	cpu_set_t cpus;

	if ((parse_cpus(list, &cpus) ||
	     pace_set_affinity(&thread->q.pace, thread->handle, &cpus)) &&
	    dev->set.cpus)
		pace_set_affinity(&thread->q.pace, thread->handle, &usable_cpus);
	free(list);
}

/* Returns 0 or a negative errno. */
int server_set_affinity(unsigned q_id, const cpu_set_t *cpus)
{
	int err = 0;

	for (unsigned i = 0; !err && i < nr_threads; i++)
		if (threads[i].q.id == q_id)
			err = pace_set_affinity(&threads[i].q.pace, threads[i].handle, cpus);
	return err;
}

static int prepare_thread(struct thread *thread, unsigned index)
{
	struct queue *q = &thread->q;
	pthread_attr_t attr;
	int err;

	q->dev = dev;
	q->backing = &backing;
	q->id = index / dev->set.threads;
	q->part = index % dev->set.threads;
	q->pace.poll_us = dev->set.poll_us;
	pthread_mutex_init(&q->pace.lock, NULL);
	sem_init(&thread->go, 0, 0);
	err = ctrl_get_affinity(dev, q->id, &q->pace.home);
	if (!err)
		err = queue_init(q);
	if (err)
		return err;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	err = pthread_create(&thread->handle, &attr, thread_main, thread);
	pthread_attr_destroy(&attr);
	if (!err)
		restore_affinity(thread);
	return -err;
}

/* Segment by segment: on arm64 there are gaps between them, and mlock() gives up at a gap. */
static int read_in_program(struct dl_phdr_info *info, UNUSED size_t size, UNUSED void *arg)
{
	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &info->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
			mlock((void *)(info->dlpi_addr + segment->p_vaddr), segment->p_filesz);
	}
	return 1; /* the program comes first, and is all that we want */
}

/* For a disk that nobody has used, and that is about to be removed. */
void server_cancel_filters(void)
{
	for_each_filter(flt)
		if ((*flt)->cancel)
			(*flt)->cancel();
}

/* All that can fail before the device is touched. Needs dev->info and a control session. */
int server_prepare(void)
{
	sigset_t set;

	step("setting up the queues of %s", dev->path);
	if (status_attach(dev))
		return EXIT_FAILURE;
	for_each_filter(flt)
		if (dev->has_state && (*flt)->restore)
			(*flt)->restore(dev);
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGIO);
	sigaddset(&set, STAND_DOWN_SIGNAL);
	if (in_foreground)
		sigaddset(&set, SIGHUP);
	signals = signalfd(-1, &set, SFD_CLOEXEC);
	stopped = eventfd(0, EFD_CLOEXEC);
	logged = log_defer();
	sem_init(&fetched, 0, 0);
	nr_threads = dev->info.nr_hw_queues * dev->set.threads;
	threads = map_anonymous(nr_threads * sizeof(*threads), PROT_READ | PROT_WRITE);
	if (signals < 0 || stopped < 0 || logged < 0 || !threads)
		return fail("%s: cannot set up the server: %s", dev->path, strerror(errno));

	for (unsigned i = 0; i < nr_threads; i++) {
		int err = prepare_thread(&threads[i], i);

		if (err)
			return fail("%s: cannot set up queue %u: %s", dev->path, threads[i].q.id,
				    strerror(-err));
	}
	/* Swapping the server out could take its own disk. */
	mlockall(MCL_CURRENT | MCL_ONFAULT);
	dl_iterate_phdr(read_in_program, NULL);
	munlock(backing.unlocked, backing.unlocked_size);

	listener = state_socket(dev, true, SOCK_NONBLOCK);
	if (listener < 0)
		return fail("%s: cannot make the server's socket: %s", dev->path,
			    strerror(-listener));
	return 0;
}

/* The node takes one opener at a time, and udev may be having a look. */
int server_open_char(void)
{
	int64_t end = now() + OPEN_WAIT;
	char path[24];
	int fd;

	sprintf(path, "/dev/ublkc%u", dev->info.dev_id);
	step("opening %s", path);
	if (node_make("ublk-char", path + strlen("/dev/")))
		return -1;
	do
		fd = open(path, O_RDWR | O_CLOEXEC);
	while (fd < 0 && errno == EBUSY && retry_until(end));
	if (fd < 0)
		fail("%s: cannot open: %s%s", path, strerror(errno),
		     errno == EPERM ? "; a container must allow ublk's devices" : "");
	return fd;
}

/* Returns once every tag is fetched. */
int server_attach(void)
{
	char_fd = server_open_char();
	if (char_fd < 0)
		return EXIT_FAILURE;
	step("starting the queues of %s", dev->path);
	for (unsigned i = 0; i < nr_threads; i++) {
		threads[i].q.char_fd = char_fd;
		sem_post(&threads[i].go);
		while (sem_wait(&fetched))
			;
	}
	dev->served = true;
	return 0;
}

/* Until server_resume(), no request is under way, and new ones wait. Returns an exit status. */
int server_pause(void)
{
	if (!pauses && pause_begin(deadline() / 2))
		return fail("%s: a request is stuck", dev->path);
	pauses++;
	return 0;
}

void server_resume(void)
{
	if (--pauses)
		return;
	chain_update();
	pause_end();
}

/* The commands lie above this file, so they hand down their servers' halves. */
void server_set_commands(int (*serve)(struct dev *dev, struct call *call))
{
	serve_command = serve;
}

/* Offers a call to the commands and then, with the queues paused, to the filters and the target. */
static int take_call(struct call *call)
{
	int status = UNSET;

	if (!strcmp(call->words[0], CANCEL)) {
		server_cancel_filters();
		return 0;
	}
	for_each_filter(flt)
		if (status == UNSET && (*flt)->intercept)
			status = (*flt)->intercept(dev, call);
	if (status == UNSET)
		status = serve_command(dev, call);
	if (status != UNSET)
		return status;
	if (server_pause())
		return EXIT_FAILURE;
	if (!strcmp(call->words[0], "hold"))
		return 0;
	for_each_filter(flt)
		if (status == UNSET && (*flt)->command)
			status = (*flt)->command(dev, call);
	if (status == UNSET && dev->tgt->command)
		status = dev->tgt->command(dev, call);
	server_resume();
	if (status == UNSET && !strcmp(call->words[0], STAND_DOWN))
		return 0;
	if (status == UNSET)
		return fail("%s: the server of a %s disk cannot %s", dev->path, dev->tgt->name,
			    call->words[0]);
	return status;
}

static void take_calls(void)
{
	rpc_serve(dev, listener, take_call);
	while (pauses)
		server_resume();
}

static void stand_down(void)
{
	if (tables_has_meddler(&dev->set))
		take_call(&(struct call){ (char *[]){ STAND_DOWN, NULL }, -1 });
}

static int check_claim(UNUSED void *arg)
{
	return disk_is_claimed(dev);
}

/*
 * A signal asks for what `del` does, put off for as long as the disk is mounted. A second one asks
 * for what `del --force` does. But a shutdown or a hang-up sends several, and means no such thing.
 */
static void request_termination(struct termination *request, const struct signalfd_siginfo *info)
{
	if (shutdown_is_systemd((pid_t)info->ssi_pid)) {
		request->systemd_signal_time = now();
		stand_down(); /* a hang would stall the unmount */
	}
	if (request->is_requested && info->ssi_signo != SIGHUP &&
	    (!request->systemd_signal_time || now() - request->systemd_signal_time > RELAY_TIME))
		request->is_forced = true;
	request->is_requested = request->is_due = true;
}

static void take_signal(struct termination *request)
{
	struct signalfd_siginfo info;
	bool paused;

	if (read(signals, &info, sizeof(info)) <= 0)
		return;
	if (info.ssi_signo == STAND_DOWN_SIGNAL) {
		stand_down();
	} else if (info.ssi_signo != SIGIO) {
		request_termination(request, &info);
	} else if (dev->tgt->signalled) {
		paused = !server_pause();
		dev->tgt->signalled(dev);
		if (paused)
			server_resume();
	}
}

static int stop_own_disk(void *how)
{
	dev->info.state = UBLK_S_DEV_LIVE;
	return ctrl_open() ? EXIT_FAILURE : stop_disk(dev, how);
}

static int delete_own_device(UNUSED void *arg)
{
	return stop_delete(dev, false);
}

static int release_own_disk(UNUSED void *arg)
{
	return shutdown_release_disk(dev_name(dev), shutdown_is_final_stage());
}

static void try_removal(struct termination *request)
{
	bool was_claimed = request->status == STOP_CLAIMED, is_forced = request->is_forced;

	if (request->systemd_signal_time) {
		bool is_final_stage = shutdown_is_final_stage();

		if (was_claimed && (is_final_stage || shutdown_is_service_waiting()))
			bounded(release_own_disk, NULL);
		is_forced |= is_final_stage &&
			     now() - request->systemd_signal_time > FINAL_STAGE_TIMEOUT;
	}
	if (tables_has_meddler(&dev->set) && (is_forced || !bounded(check_claim, NULL)))
		stand_down();
	request->status = stop_bounded(
		stop_own_disk, &(struct stop){ .force = is_forced, .give_up_data = is_forced });
	/* systemd will not ask again, but wait and then kill us. */
	request->is_due = request->status == STOP_CLAIMED ||
			  (request->status && request->systemd_signal_time);
	if (request->is_due)
		shutdown_leave_unit();
	if (request->status == STOP_CLAIMED && !was_claimed)
		notice("%s: is mounted or claimed; it goes once it is released, or at a second signal",
		       dev->path);
}

/* Serves commands and signals until the disk stops. Returns an exit status. */
static int wait_for_stop(struct termination *request)
{
	struct pollfd fds[] = {
		{ .fd = stopped, .events = POLLIN },
		{ .fd = signals, .events = POLLIN },
		{ .fd = listener, .events = POLLIN },
		{ .fd = logged, .events = POLLIN },
	};
	int log_timeout = -1;

	for (;;) {
		if (request->is_due)
			try_removal(request);
		poll(fds, ARRAY_SIZE(fds), request->is_due ? REMOVAL_RETRY : log_timeout);
		if (fds[3].revents || log_timeout >= 0)
			log_timeout = log_flush(false);
		if (fds[0].revents)
			return request->status == STOP_CLAIMED ? 0 : request->status;
		if (fds[1].revents)
			take_signal(request);
		if (fds[2].revents)
			take_calls();
	}
}

/* If nobody waited to hear of the device, it is removed at once. Returns an exit status. */
int server_run(bool abandoned)
{
	struct termination request = { .is_requested = abandoned,
				       .is_forced = abandoned,
				       .is_due = abandoned };
	int status;

	if (abandoned)
		server_cancel_filters();
	server_status->is_crash_lossy = stop_risks_data(dev) && !dev->set.recovery;
	status = wait_for_stop(&request);
	server_status->is_crash_lossy = false;
	for (unsigned i = 0; i < nr_threads; i++)
		pthread_join(threads[i].handle, NULL);
	log_flush(true);
	for_each_filter(flt)
		if ((*flt)->close && (*flt)->close())
			status = EXIT_FAILURE;
	if (dev->tgt->close && dev->tgt->close())
		status = EXIT_FAILURE;
	close(backing.fd);

	/*
	 * While we hold the node, the id is ours. Whoever stopped the disk deletes the device, but
	 * may not see our namespaces. If the disk is still there, it was only quiesced.
	 */
	if (sysfs_is_readable() && !path_exists("/sys/block/%s", dev_name(dev)))
		stop_forget(dev);
	if (request.is_requested && ctrl_session(delete_own_device, NULL))
		status = EXIT_FAILURE;
	close(char_fd);
	return status;
}
