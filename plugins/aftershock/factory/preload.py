"""For Celery's `imports` setting: a worker that has imported this forks its tasks with their imports done."""

from aftershock.factory.loader import warm_up

warm_up()
