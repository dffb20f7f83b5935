PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint faults bench messages requirements

demo: $(VENV)/installed
	$(BIN)/python manage.py demo $(if $(PORT),--port $(PORT))

# TEST_DATABASE=postgresql, pgbouncer, mariadb or mysql starts a private server of that kind.
test: $(VENV)/installed $(if $(filter mariadb mysql,$(TEST_DATABASE)),$(VENV)/mysqlclient) \
      $(if $(filter mysql,$(TEST_DATABASE)),.venv-mysql/bin/mysqld)
	$(BIN)/python -m pytest $(ARGS)

lint: export SECRET_KEY = lint
lint: export DATABASE_URL = sqlite://:memory:
lint: export REDIS_URL = redis://unused.invalid
lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

faults: $(VENV)/installed
	$(BIN)/python -m tests.faults $(ARGS)

bench: $(VENV)/mysqlclient
	$(BIN)/pip install --quiet --no-deps -r benchmarks/peers.txt
	$(BIN)/python -m benchmarks $(ARGS)

messages: $(VENV)/installed
	for app in loanlocks reviewlocks; do (cd $$app && \
		$(abspath $(BIN))/django-admin makemessages -l zh_Hans --no-location --no-obsolete) || exit; done
	cd locksite && ln -sfn ../templates shell && \
		$(abspath $(BIN))/django-admin makemessages -l zh_Hans --no-location --no-obsolete --symlinks; \
		status=$$?; rm shell; exit $$status
	$(BIN)/django-admin compilemessages --ignore '.*' --verbosity 0

# Needs uv. mysqlclient is left out because it has to be compiled.
requirements:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml \
		--extra site --extra remote --extra postgres --group dev -o requirements.txt

$(VENV)/installed: requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt
	touch $@

$(VENV)/mysqlclient: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check "$$(grep -o 'mysqlclient[^"]*' pyproject.toml)"
	touch $@

# Oracle MySQL. It is built for x86-64 alone; elsewhere the tests run it through QEMU.
.venv-mysql/bin/mysqld:
	CONDA_OVERRIDE_GLIBC=2.36 micromamba create --yes --quiet --prefix "$(CURDIR)/.venv-mysql" \
		--platform linux-64 --channel conda-forge mysql-server=8.4
