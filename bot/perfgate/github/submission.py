"""One call of `publish`: the reports, the run that made them, and what is expected of it."""

from dataclasses import dataclass

from perfgate.github.checkout import JobCheckout, find_base
from perfgate.github.delivery import Delivery
from perfgate.github.events import Origin, PublishingJob
from perfgate.github.payloads import PullRequest
from perfgate.github.plan import RunnerPlan, StepInputs, read_plan


@dataclass(frozen=True, kw_only=True)
class Submission:
    """`runners` must each report, beside those that the plan lists."""

    job: PublishingJob
    origin: Origin
    delivery: Delivery
    checkout: JobCheckout
    inputs: StepInputs
    runners: tuple[str, ...] = ()

    def rules_commit(self, pull: PullRequest | None, measured: str | None) -> str | None:
        """The commit whose plan and zoos count: a change's base, and for merged code its own."""
        if pull:
            return find_base(self.checkout, pull, measured)
        origin, clone = self.origin, self.checkout.clone
        commit = origin.base_commit if origin.is_change else origin.commit
        return clone.obtain(commit) if clone and commit else None

    def plan(self, commit: str | None) -> RunnerPlan:
        default_branch = self.job.event.repository.default_branch
        return read_plan(self.inputs, self.checkout.clone, commit, default_branch)

    @property
    def problems(self) -> tuple[str, ...]:
        """What went wrong on the way here, as sentences that fail the verdict."""
        ending = self.origin.bad_ending
        if ending is None or self.delivery.claims_failure:
            return self.delivery.problems
        return (f"The measuring run did not finish ({ending}).", *self.delivery.unreadable)

    @property
    def reports_url(self) -> str:
        """The page with the measuring jobs' logs and artifacts."""
        return (self.origin.relayed and self.origin.relayed.html_url) or self.url

    @property
    def url(self) -> str:
        """The page with the full report, which is this job's summary."""
        return self.job.url or f"{self.job.home}/commit/{self.origin.commit}/checks"
