TOOL := go tool -modfile=tools/go.mod
# Set this to use a golangci-lint of your own. Otherwise tools/golangci-lint finds or installs one.
GOLANGCI_LINT ?= tools/golangci-lint

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: test
test: ## Run the tests that need only Go. RACE=1 adds the race detector, which needs a C compiler.
	@# The simulation has one goroutine, so the detector would only slow it down.
	go test -vet=off $(if $(RACE),-race $$(go list ./... | grep -v /test/sim$$),./...)

CORE := . ./allocator ./allocator/queue ./check ./isolation ./lifecycle ./lifecycle/internal/plan/... ./prepull ./warmup

.PHONY: cover
cover: ## Print the statement coverage of each core package, without generated code, and of the planner by its tables alone.
	@mkdir -p bin
	go test -coverprofile bin/cover.out -coverpkg $$(echo $(CORE) | tr ' ' ,) $(CORE) ./test/sim >/dev/null
	@awk 'NR > 1 && !/zz_generated/ {size[$$1] = $$2; hit[$$1] += $$3} END {for (b in size) {p = b; sub(/\/[^\/]*$$/, "", p); \
		all[p] += size[b]; if (hit[b]) run[p] += size[b]} for (p in all) printf "%s %.1f%%\n", p, 100 * run[p] / all[p]}' bin/cover.out | sort
	@echo "The planner, by its tables alone:"
	@go test -coverprofile bin/plan.out -coverpkg ./lifecycle/internal/plan/... ./lifecycle/internal/plan/... >/dev/null
	@go tool cover -func bin/plan.out | tail -1

.PHONY: sim
sim: ## Run the whole fault simulation, of which "make test" runs a sample.
	SIM_WHOLE=1 nice -n 19 go test -vet=off -timeout 1h ./test/sim

.PHONY: soak
soak: ## Run over a million random steps of the simulation from a new seed.
	cd test/sim && go test -timeout 2h -run Random -rapid.seed 0 -rapid.checks 12000

.PHONY: mutants
mutants: ## Plant faults in the engine, one at a time, and fail if the simulation misses one. SAMPLE=1 plants a few.
	go test -tags mutants -count 1 -timeout 1h -v -run Mutant $(if $(SAMPLE),-short) ./test/sim

# A lab keeps half a core busy. The slowest start first, so that none runs alone at the end.
LABS ?= 4
SLOW_LABS := spark operator tasks stranger upgrade warm isolation chaos checks ctl demo jobs peers kinds

.PHONY: e2e
e2e: ## Run the tests on real Kubernetes, each package in a fresh lab (see test/lab).
	test/lab/install
	go build -buildvcs=false -ldflags='-s -w' -o bin/e2e/ ./examples/operator ./examples/paddockctl
	go test -tags e2e -vet=off -p $(LABS) -count 1 -timeout 40m $(addprefix ./test/e2e/,$(SLOW_LABS) ...)

.PHONY: bench-spark
bench-spark: ## Time a Spark job on a cold node and on a warm one, behind a slow link.
	test/lab/install
	go test -tags e2e -timeout 30m -run '^$$' -bench JobStart -benchtime 1x ./test/e2e/spark

.PHONY: bench
bench: ## Measure the operator beside the floor, in the lab. For example ARGS='-rows fence -nodes 200 -profile /tmp/profiles'.
	test/lab/install
	go test -tags e2e -count 1 -timeout 90m -v ./test/bench -args $(ARGS)
	$(if $(ARGS),,go test -tags e2e -count 1 -timeout 30m -v ./test/bench -args -rows once)

.PHONY: demo
demo: ## Run two labelled Jobs in the lab, or with CONTEXT=NAME a virtual cluster on a cluster of yours (see test/lab).
	go build -o bin/ ./examples/operator
	@# Only the command line names a cluster: a CONTEXT in the environment may be meant for something else.
ifeq ($(origin CONTEXT),command line)
	test/lab/demo --context "$$CONTEXT" $(if $(filter command,$(origin IMAGE)),--image "$$IMAGE") bin/operator
else
	test/lab/lab -n 2 test/lab/demo bin/operator
endif

.PHONY: tools
tools: ## Fetch and build what lint, generate and apidiff use. They do so themselves if need be.
	go mod download
	for tool in controller-gen mockgen apidiff; do $(TOOL) -n $$tool || exit; done
	$(GOLANGCI_LINT) version

.PHONY: lint
lint: ## Run golangci-lint and go vet.
	$(GOLANGCI_LINT) run
	go vet -tags e2e,mutants ./...

.PHONY: generate
generate: ## Write the deep-copy methods, CRDs, RBAC rules, the chart's copies of them, mocks, and the manual's reference.
	$(TOOL) controller-gen object paths='{.,./check,./lifecycle,./lifecycle/step,./prepull,./warmup,./allocator/reservation,./allocator/inventory/v1alpha1,./allocator/queue/v1alpha1,./examples/operator/api/v1alpha1}'
	$(TOOL) controller-gen crd paths='{./allocator/inventory/v1alpha1,./allocator/queue/v1alpha1,./allocator/queue/internal/ticketstore,./examples/operator/api/v1alpha1}' output:crd:dir=examples/operator/config/crd
	go run ./examples/operator/internal/crdrules examples/operator/config/crd/*.yaml
	$(TOOL) controller-gen rbac:roleName=paddock-operator paths='{./examples/operator/...,./examples/internal/...,./jobs,./lifecycle/kubeengine}' output:rbac:dir=examples/operator/config/rbac
	$(TOOL) controller-gen rbac:roleName=paddock-operator paths='{./examples/operator/...,./examples/internal/...,./jobs}' output:stdout | go run -C examples/operator ./chart/internal/generate
	go generate ./...
	go run ./internal/reference

.PHONY: verify
verify: ## Fail unless the generated files and go.mod are current.
	tools/unchanged-by $(MAKE) generate
	go mod tidy -diff
	@! grep -nE '^\s*replace\b' $$(git ls-files '*go.mod') || { echo 'go install refuses a module with replace lines'; exit 1; }

.PHONY: apidiff
apidiff: ## Fail if the public API has changed incompatibly since its baseline.
	test/apidiff/check

.PHONY: apidiff-baseline
apidiff-baseline: ## Record today's public API as the baseline.
	api=$$(go run ./test/apidiff) && printf '%s\n' "$$api" >test/apidiff/baseline.txt
