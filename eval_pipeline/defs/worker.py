"""The Celery app of a worker: celery --app eval_pipeline.defs.worker worker"""

import os

from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task

from eval_pipeline.defs.shards import BROKER

app = make_app({"broker": os.environ[BROKER], "backend": os.environ[BROKER]})
app.conf.update(
    # A busy worker must not hold back a shard that an idle one could run.
    worker_disable_prefetch=True,
    # A fresh process for each step reads the suite and the agent's source anew, and sheds calls that hang.
    worker_max_tasks_per_child=1,
)
execute_plan = create_task(app)
