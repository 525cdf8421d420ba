package main

import (
	"go/types"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestADocumentedNameMustBeExported(t *testing.T) {
	l := newListing(nil)
	l.add(types.NewVar(0, types.NewPackage(module+"/spark", "spark"), "Submit", types.Typ[types.Int]))
	err := l.checkDocs(fstest.MapFS{
		"README.md":               {Data: []byte("Call `spark.Submit` with a `context.Context`, and read cluster.spark.Conf.")},
		"docs/spark.md":           {Data: []byte("`spark.Place(job)`")},
		"docs/reference/flags.md": {Data: []byte("See spark.Options.")},
		"test/apidiff/shown.txt":  {Data: []byte("spark.Require\nspark.Submit\n")},
	})
	assert.EqualError(t, err, "docs/spark.md shows spark.Place, which is not exported\n"+
		"docs/reference/flags.md shows spark.Options, which is not exported\n"+
		"test/apidiff/shown.txt shows spark.Require, which is not exported")
}
