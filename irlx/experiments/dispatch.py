"""Feed jobs to workers in batches, and survive the workers' deaths."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator

from irlx.experiments.batch import Batch, Job, Row, Workers, identity

BATCH_SECONDS = 0.25  # long enough to hide the messaging, short enough to lose nothing that matters
BATCH_ROWS = 1000
TICK_SECONDS = 0.2
TRIES = 2  # of a row that is alone on a worker when it dies
DEATHS_IN_A_ROW = 50
DIED = "The worker process died twice on this trial. It may have run out of memory."


def _one_interview(job: Job, other: Job) -> bool:
    """If so, they stay together, or the second would ask the first's questions all over again."""
    ours, theirs = job.case, other.case
    alike = job.seed == other.seed and type(ours.asking) is type(theirs.asking)
    return bool(ours.asking and alike and (ours.scenario, ours.model) == (theirs.scenario, theirs.model))


class _Queue:
    """Jobs in order, cut into batches by the time that each case last took."""

    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = iter(jobs)
        self._next = next(self._jobs, None)
        self.seconds: dict[str, float] = {}
        self.suspects: deque[Job] = deque()  # their worker died, so each runs alone

    def __bool__(self) -> bool:
        return bool(self.suspects or self._next)

    def take(self) -> Batch:
        if self.suspects:
            return Batch([self.suspects.popleft()])
        jobs: list[Job] = []
        total = 0.0
        while self._next and len(jobs) < BATCH_ROWS:
            total += self.seconds.get(self._next.case.config, BATCH_SECONDS)
            if jobs and total > BATCH_SECONDS and not _one_interview(jobs[-1], self._next):
                break
            jobs.append(self._next)
            self._next = next(self._jobs, None)
        return Batch(jobs)


def rehearse(jobs: list[Job], workers: Workers) -> None:
    """Have one worker compile the kernels, so that the others find them in the cache."""
    workers.submit(Batch(jobs, rehearse_only=True))
    while not workers.collect(TICK_SECONDS):
        pass


def dispatch(jobs: Iterable[Job], workers: Workers) -> Iterator[list[Row]]:
    """Exactly one row for each job, as they arrive. It yields at least every tick, if only an empty list."""
    queue = _Queue(jobs)
    tries: Counter[tuple[str, int]] = Counter()
    running = deaths = 0
    rows: list[Row] = []
    while True:
        while queue and workers.free():
            workers.submit(queue.take())
            running += 1
        yield rows  # only now, so that no worker waits while the caller writes
        if not running:
            return
        if deaths >= DEATHS_IN_A_ROW:
            raise ChildProcessError(f"Workers died {deaths} times in a row with no trial finished.")
        rows = []
        for batch, result in workers.collect(TICK_SECONDS):
            running -= 1
            deaths = deaths + 1 if result is None else 0
            if result is not None:
                rows += result
                queue.seconds.update((row["config"], row["elapsed"]) for row in result)
                continue
            job = batch.jobs[0]
            tries[job.case.config, job.seed] += len(batch.jobs) == 1
            if tries[job.case.config, job.seed] < TRIES:
                queue.suspects += batch.jobs
            else:
                rows.append(identity(job) | {"error": DIED})
