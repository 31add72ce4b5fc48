PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
SEEDS ?= 100
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The Pythons for which everything in constraints.txt has a wheel.
CHECK_PYTHON := import sys; (3, 11) <= sys.version_info[:2] <= (3, 15) or \
  sys.exit("make needs Python 3.11 to 3.15. Name one, as in: make test PYTHON=python3.13")
PAPER := mdp_eta maze_eta mdp_length mdp_states
OURS := maze_states misspecification cpu_time printed elicitation tuned objectworld preferences learning multitask
JOBS_FLAG := $(if $(JOBS),--jobs $(JOBS))
# After an edit to numerical code: make reproduce RECOMPUTE=1
RUN_FLAGS := $(JOBS_FLAG) $(if $(RECOMPUTE),--recompute)

# $(call experiments,NAMES,FOLDER,SEEDS) runs and draws each experiment.
define experiments
	for name in $(1); do \
	  $(BIN)/irlx run experiment=$$name seeds=$(3) --out $(2)/$$name $(RUN_FLAGS) && \
	  $(BIN)/irlx plot $(2)/$$name || exit; \
	done
endef

.PHONY: reproduce test test-full lowest lint bench calibrate combinations modes uses caution population written preferences learners surveys tasks goals questions tune reference compare

reproduce: .venv/base
	$(call experiments,$(PAPER),results,$(SEEDS))
	$(BIN)/irlx report $(addprefix results/,$(PAPER))

test: .venv/dev
	$(BIN)/python -m pytest -n auto --dist worksteal -m "not full"

test-full: .venv/dev
	$(BIN)/python -m pytest -n auto --dist worksteal --thorough

# The tests, on the oldest release that pyproject.toml allows of each library. TESTS=... narrows them.
lowest: .venv/lowest/installed
	.venv/lowest/bin/python -m pytest $(or $(TESTS),-n auto --dist worksteal) --thorough

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m scripts.bench $(PARTS)

calibrate: .venv/base
	$(BIN)/python -m scripts.calibrate $(JOBS_FLAG)

combinations: .venv/base
	$(BIN)/python -m scripts.combinations $(JOBS_FLAG)

modes: .venv/base
	$(BIN)/python -m scripts.modes $(JOBS_FLAG)
	$(BIN)/python -m scripts.modes $(JOBS_FLAG) --default-prior
	$(BIN)/python -m scripts.modes $(JOBS_FLAG) --default-prior --climb
	$(BIN)/python -m scripts.modes $(JOBS_FLAG) --features 6 --problems 30
	$(BIN)/python -m scripts.modes $(JOBS_FLAG) --features 20 --problems 6
	$(BIN)/python -m scripts.types_modes $(JOBS_FLAG)

uses: .venv/base
	$(BIN)/python -m scripts.uses $(JOBS_FLAG)
	$(BIN)/python -m scripts.alarms $(JOBS_FLAG)

caution: .venv/base
	$(BIN)/python -m scripts.caution

population: .venv/base
	$(BIN)/python -m scripts.population calibrate $(JOBS_FLAG)
	$(BIN)/python -m scripts.population_modes $(JOBS_FLAG)
	$(BIN)/python -m scripts.population scale
	$(BIN)/python -m scripts.population large $(JOBS_FLAG)

written: .venv/base
	$(BIN)/python -m scripts.written calibrate $(JOBS_FLAG)
	$(BIN)/python -m scripts.written scale

preferences: .venv/base
	for part in calibrate compare greedy scale; do $(BIN)/python -m scripts.preferences $$part $(JOBS_FLAG) || exit; done

learners: .venv/base
	$(BIN)/python -m scripts.learners calibrate $(JOBS_FLAG)
	$(BIN)/python -m scripts.learners large

surveys: .venv/base
	$(BIN)/python -m scripts.surveys weights $(JOBS_FLAG)
	$(BIN)/python -m scripts.surveys items

tasks: .venv/base
	$(BIN)/python -m scripts.tasks logs $(JOBS_FLAG)
	$(BIN)/python -m scripts.clusters
	$(BIN)/python -m scripts.gamma calibration --problems 400 $(JOBS_FLAG)
	$(BIN)/python -m scripts.gamma coverage $(JOBS_FLAG)

goals: .venv/base
	$(BIN)/python -m scripts.goals mazes $(JOBS_FLAG)
	$(BIN)/python -m scripts.goals scale
	$(BIN)/python -m scripts.goals labyrinth $(JOBS_FLAG)

questions: .venv/base
	$(BIN)/python -m scripts.questions calibrate $(JOBS_FLAG)
	$(BIN)/python -m scripts.questions pace
	$(BIN)/python -m scripts.people budgets $(JOBS_FLAG)
	$(BIN)/python -m scripts.people delays $(JOBS_FLAG)

tune: .venv/base
	$(BIN)/python -m scripts.tune $(JOBS_FLAG)

# The published run is replaced only once the new one is whole.
reference: .venv/base
	$(call experiments,$(PAPER) $(OURS),results/next_reference,$(SEEDS))
	$(BIN)/irlx report $(addprefix results/next_reference/,$(PAPER) $(OURS))
	$(BIN)/irlx report results/next_reference/tuned --against hmc
	$(BIN)/irlx report results/next_reference/objectworld --against hmc
	for y in transfer log_score starc; do $(BIN)/irlx plot results/next_reference/objectworld --y $$y || exit; done
	$(BIN)/python -m scripts.calibrate $(JOBS_FLAG) --out results/next_reference/calibration
	$(BIN)/python -m scripts.shrink_figures results/next_reference
	rm -rf results/reference
	mv results/next_reference results/reference

compare: .venv/base
	$(BIN)/python -m scripts.compare_reference $(addprefix results/,$(PAPER))

# One call of pip for each, as an extra brings the base with it.
.venv/base .venv/dev .venv/bench: .venv/%: pyproject.toml constraints.txt
	test -x $(BIN)/python || { $(PYTHON) -c '$(CHECK_PYTHON)' && $(PYTHON) -m venv .venv; }
	$(INSTALL) -e ".$(if $(filter-out base,$*),[$*])"
	touch .venv/base $@

# Those releases have no wheels for later Pythons.
.venv/lowest/installed: pyproject.toml
	rm -rf $(@D)
	$(OLDEST_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution lowest-direct \
	  -r pyproject.toml --extra arviz --extra cluster --extra gymnasium --extra web
	$(@D)/bin/uv pip install --quiet --python $(@D) -e ".[dev]"
	touch $@
