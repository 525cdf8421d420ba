package mocks_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.uber.org/mock/gomock"

	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/mocks"
)

// A mock takes the place of one backend, and the fake supplies the rest.
func Example() {
	store := mocks.NewMockNodeStore(gomock.NewController(reporter{}))
	store.EXPECT().List(gomock.Any(), gomock.Any()).Return(nil, errors.ErrUnsupported)

	k := fake.New(fake.Options{})
	engine, err := lifecycle.New(
		lifecycle.Backends{Store: store, Isolator: k.Isolator(), Drainer: k.Drainer()},
		lifecycle.Options{Manager: "example"},
	)
	if err != nil {
		log.Fatal(err)
	}
	_, err = engine.Nodes(context.Background())
	fmt.Println(errors.Is(err, errors.ErrUnsupported))
	// Output: true
}

// reporter stands in for a test's *testing.T.
type reporter struct{}

func (reporter) Errorf(format string, args ...any) { log.Printf(format, args...) }
func (reporter) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
