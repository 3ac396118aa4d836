"""Makes the trials of one run: their sides, their seats and their exams."""

from collections.abc import Generator, Sequence
from concurrent.futures import as_completed, wait
from dataclasses import replace
from functools import partial
from itertools import starmap

from perfgate.backends.device import Claim
from perfgate.measure.accuracy.examiner import Examiner
from perfgate.measure.approach import Approach
from perfgate.measure.recorder import Recorder
from perfgate.measure.seats import Seat, assign_seats
from perfgate.measure.trial import Trial
from perfgate.records import Role
from perfgate.sides.preparing import Preparer
from perfgate.sides.subjects import Subject
from perfgate.system.environment import usable_cores
from perfgate.system.failure import failure_of
from perfgate.system.progress import Activity, Stage
from perfgate.system.sharing import Quota
from perfgate.system.threads import open_threads
from perfgate.system.workspace import Workspace

# For a card's timed worker, and for the thread that drives it.
_TIMING_CORES = 2


def prepare_trials(
    recorders: Sequence[Recorder], approach: Approach, workspace: Workspace, claim: Claim
) -> Generator[Sequence[Trial], None, None]:
    """Cases that overlap, each as soon as it is ready, and then all others with their references.

    All builds and downloads have ended before the first.
    """
    planned = [each for one in recorders if one.record.head for each in one.cases.items()]
    preparer = Preparer(workspace, planned)
    workspace.progress.advance(Stage(Activity.PREPARING), 0.0, None)
    with open_threads(usable_cores()) as threads:
        is_parallel = claim.overlaps and claim.default is not None
        by_source = {case.entry.source: (side, case) for side, case in planned if is_parallel}
        wait([threads.submit(preparer.verify_cached, *each) for each in by_source.values()])
        prepare = partial(_prepare_sides, preparer=preparer, claim=claim)
        at_hand = [
            each
            for each in recorders
            if is_parallel
            and each.record.head
            and all(starmap(preparer.obtain, each.cases.items()))
        ]
        ahead = {each: threads.submit(prepare, each) for each in at_hand}
        sides = {each: prepare(each) for each in recorders if each not in ahead}
        claim.confirm()
        seats = assign_seats(([*each.cases.values()] for each in recorders), claim)
        if cards := {seat.cards[0] for seat in seats if seat.overlaps}:
            spare = Quota(max(usable_cores() - _TIMING_CORES * len(cards), 1))
            workspace = replace(workspace, cores=spare, overlaps=True)
        examiner = Examiner(preparer, workspace)

        def trial(recorder: Recorder, seat: Seat) -> Trial:
            seat.step_on()  # so that nothing is timed meanwhile
            try:
                subjects = ahead[recorder].result() if recorder in ahead else sides[recorder]
                return Trial(recorder, subjects, approach, examiner, seat)
            finally:
                seat.step_off()

        placed = list(zip(recorders, seats, strict=True))
        alone = [trial(each, seat) for each, seat in placed if not seat.overlaps]
        coming = [threads.submit(trial, each, seat) for each, seat in placed if seat.overlaps]
        yield from ([each.result()] for each in as_completed(coming))
    examiner.references.compute([each.exam.wanted for each in alone if each.exam])
    yield alone


def _prepare_sides(recorder: Recorder, preparer: Preparer, claim: Claim) -> dict[Role, Subject]:
    """The sides that can run. None does for a case that head no longer has."""
    subjects = {}
    for side, case in recorder.cases.items() if recorder.record.head else ():
        if recorder.side(side.role).failure:
            continue
        for card in (each for each in claim.cards_of([case]) if each.name != claim.name):
            recorder.placed(side.role, card.name)
        try:
            subject = preparer.prepare(side, case)
            recorder.prepared(subject)
            subjects[side.role] = subject
        except Exception as error:  # whatever a model file provokes, it costs only its own row
            recorder.fail(side.role, failure_of(error), prepared=False)
        recorder.note(*preparer.version_notes(case))
    return subjects
