"""What the command line may call its jobs."""

from reprieve.contract.naming import NamedWorkload, Naming, Stage


def _listings(state):
    for name, job in state.machine.jobs.items():
        yield NamedWorkload(
            name, "", [("Job", name)], ["machine"], Stage.STARTED if job.running else Stage.PENDING
        )


NAMING = Naming(_listings, lambda state: ["machine"], {"job": "Job"})
