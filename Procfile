release: locksite migrate --noinput
web: gunicorn locksite.wsgi --bind ${BIND:-127.0.0.1}:${PORT:-8000} --threads 4 --no-control-socket
worker: celery --app locksite.celery worker
beat: celery --app locksite.celery beat
