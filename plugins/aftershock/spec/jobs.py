"""Job files say with `dependencies` and `triggers` what pipeline files say with needs."""

from itertools import pairwise

from aftershock.core.errors import did_you_mean
from aftershock.spec.definition import Origin
from aftershock.spec.problems import Problems
from aftershock.spec.schema import BODIES, JobsSpec, NeedSpec, StepSpec


def job_steps(spec: JobsSpec, pipeline: str, origin: Origin, problems: Problems) -> dict[str, StepSpec]:
    jobs = spec.jobs
    needs = {name: [*job.dependencies, *job.needs] for name, job in jobs.items()}
    after = {name: list(job.after) for name, job in jobs.items()}
    for name, job in jobs.items():
        for triggered in job.triggers:
            if triggered in jobs:
                needs[triggered].append(NeedSpec(task=name))
            else:
                message = f"'{name}' triggers '{triggered}', which is not a job.{did_you_mean(triggered, jobs)}"
                problems.error(origin.place(("jobs", name, "triggers", triggered)), message, pipeline)
        if not job.parallel_triggers:
            for before, later in pairwise(each for each in dict.fromkeys(job.triggers) if each in jobs):
                after[later].append(NeedSpec(task=before))
    for name, job in jobs.items():
        for need in needs[name]:
            other = jobs.get(need.task) if need.offset is None and need.window is None else None
            if other and job.layer is not None and other.layer is not None and job.layer < other.layer:
                message = (
                    f"'{name}' is in layer {job.layer}, below its dependency '{need.task}' in layer {other.layer}. "
                    "Raise the layer or leave it out: layers are computed."
                )
                problems.error(origin.place(("jobs", name, "layer")), message, pipeline)
    return {
        name: job.model_copy(
            update={
                "needs": needs[name],
                "after": after[name],
                **({"retry": job.retry_policy} if job.retry_policy else {}),
                **({} if any(getattr(job, kind) for kind in BODIES) else {"external": True}),
            }
        )
        for name, job in jobs.items()
    }
