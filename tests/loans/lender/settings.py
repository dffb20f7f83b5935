from tests.settings import *  # noqa: F403

LOANLOCKS_TRADES = {
    "DISBURSE": {
        "hold_on_failure": True,
        "once": "loan",
        "keep_alive": 2,
        "reconcile": "tests.loans.lender.trades.pay_out",
    }
}
CELERY_IMPORTS = ["tests.loans.lender.trades"]
CELERY_BEAT_SCHEDULE = {"sweep": {"task": "loanlocks.tasks.sweep", "schedule": 0.5}}
CELERY_TASK_REJECT_ON_WORKER_LOST = True
