"""The jobs that wait in one ClusterQueue, and which of them Kueue tries next."""

from heapq import heapify, heappop, heappush

from reprieve.simulation.jobs import SimulatedJob
from reprieve.simulation.shapes import Shape

_Heap = list[tuple[tuple[int, float, str], int, SimulatedJob]]


class WaitingList:
    """With BestEffortFIFO, a head that is blocked is parked, along with all of its shape."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._lines: dict[Shape, _Heap] = {}
        self._parked: set[Shape] = set()
        self._fronts: _Heap = []
        """The first job of each line that is not parked, among entries that have gone stale."""
        self._preemptor: SimulatedJob | None = None
        """It stays the head until it starts or is blocked, and meanwhile is in no line."""

    def add(self, job: SimulatedJob) -> None:
        line = self._lines.setdefault(job.shape, [])
        heappush(line, (job.rank, id(job), job))
        if line[0][2] is job and job.shape not in self._parked:
            heappush(self._fronts, line[0])

    def head(self) -> SimulatedJob | None:
        if self._preemptor:
            return self._preemptor
        while self._fronts:
            job = self._fronts[0][2]
            line = self._lines.get(job.shape)
            if line and line[0][2] is job and job.shape not in self._parked:
                return job
            heappop(self._fronts)
        return None

    def take(self, head: SimulatedJob) -> None:
        if head is self._preemptor:
            self._preemptor = None
            return
        line = self._lines[head.shape]
        heappop(line)
        if line:
            heappush(self._fronts, line[0])
        else:
            del self._lines[head.shape]

    def hold(self, head: SimulatedJob) -> None:
        """Keep a head in front while its victims leave."""
        if not self._strict:
            self.take(head)
            self._preemptor = head

    def park(self, head: SimulatedJob) -> bool:
        """Return whether the queue moves on to another job."""
        if self._strict:
            return False
        self._parked.add(head.shape)
        if head is self._preemptor:
            self._preemptor = None
            self.add(head)
        return True

    def wake(self) -> None:
        if self._parked:
            self._parked.clear()
            self._fronts = [line[0] for line in self._lines.values()]
            heapify(self._fronts)
