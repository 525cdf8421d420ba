// Package mocks has generated go.uber.org/mock mocks of the backends that platforms write themselves.
//
// Use them where the order or the arguments of calls are the point. To test what
// becomes of nodes, package fake is shorter and holds up better under change.
package mocks

//go:generate go tool -modfile=../tools/go.mod mockgen -package=mocks -write_package_comment=false -write_command_comment=false -destination=allocator.go github.com/paddock/paddock/allocator NodeStore
//go:generate go tool -modfile=../tools/go.mod mockgen -package=mocks -write_package_comment=false -write_command_comment=false -destination=check.go github.com/paddock/paddock/check Checker
//go:generate go tool -modfile=../tools/go.mod mockgen -package=mocks -write_package_comment=false -write_command_comment=false -destination=step.go -mock_names=Runner=MockStepRunner github.com/paddock/paddock/lifecycle/step Runner
//go:generate go tool -modfile=../tools/go.mod mockgen -package=mocks -write_package_comment=false -write_command_comment=false -destination=provision.go github.com/paddock/paddock/allocator/provision Provisioner
//go:generate go tool -modfile=../tools/go.mod mockgen -package=mocks -write_package_comment=false -write_command_comment=false -destination=queue.go -mock_names=Backend=MockQueueBackend github.com/paddock/paddock/allocator/queue Backend
