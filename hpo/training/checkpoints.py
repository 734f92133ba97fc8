"""The steps at which a running trial is scored."""

from hpo.space.parameters import Training
from hpo.training.cost import count_total_steps, get_batch_size

STEPS_PER_EPOCH = 100  # Optuna's `step` counts hundredths of an epoch
_EARLY_CHECKPOINTS = (10, 25, 50, 100)
_LATE_CHECKPOINT_COUNT = 6


def get_final_step(params: Training) -> int:
    return max(1, round(params.epochs * STEPS_PER_EPOCH))


def get_checkpoints(params: Training, rows: int) -> dict[int, int]:
    """Training steps before the last one to stop at, each with its Optuna step.

    Three fall inside the first epoch. Then the gap doubles, until it is a sixth of the run.
    """
    final_step, checkpoints = get_final_step(params), list(_EARLY_CHECKPOINTS)
    while checkpoints[-1] < final_step:
        checkpoints.append(
            checkpoints[-1]
            + min(checkpoints[-1], max(50, final_step // _LATE_CHECKPOINT_COUNT // 50 * 50))
        )
    batches_per_step = rows / get_batch_size(params, rows) / STEPS_PER_EPOCH
    stops = {
        round(checkpoint * batches_per_step): checkpoint
        for checkpoint in checkpoints
        if checkpoint <= 0.9 * final_step
    }
    return {
        step: checkpoint
        for step, checkpoint in stops.items()
        if 0 < step < count_total_steps(params, rows)
    }
