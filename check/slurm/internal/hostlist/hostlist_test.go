package hostlist_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/check/slurm/internal/hostlist"
)

var valid = map[string]string{
	"":                  "",
	"w1":                "w1",
	"a,b.example.com":   "a b.example.com",
	"n[098-101]":        "n098 n099 n100 n101",
	"n[9-11]":           "n9 n10 n11",
	"n[1,03-04,7],m":    "n1 n03 n04 n7 m",
	"b[1-2]c[9-10]":     "b1c9 b1c10 b2c9 b2c10",
	"gpu[1-2]-ib,[5-6]": "gpu1-ib gpu2-ib 5 6",
}

var invalid = map[string]string{
	"n[1-999999999]":                      "more than 65536 hosts",
	"n[0-9223372036854775807]":            "more than 65536 hosts",
	"a[1-300]b[1-300]":                    "more than 65536 hosts",
	"a[1-65536],b":                        "more than 65536 hosts",
	"n[1-99999999999999999999]":           "not a number",
	"n[3-1]":                              "rising range",
	"n[]":                                 "not a number",
	"n[1,]":                               "not a number",
	"n[+1]":                               "not a number",
	"n[[1]]":                              "not a number",
	"n[1-2":                               "not closed",
	"n1]":                                 `unexpected "]"`,
	"a b":                                 `unexpected " "`,
	"a,,b":                                "empty",
	"a,":                                  "empty",
	strings.Repeat("n", 255) + "[1]":      "longer than 255",
	"[" + strings.Repeat("0", 300) + "1]": "longer than 255",
}

func TestExpandsRangesPaddingAndProducts(t *testing.T) {
	for list, want := range valid {
		got, err := hostlist.Expand(list)
		require.NoError(t, err, list)
		assert.Equal(t, want, strings.Join(got, " "), list)
	}
}

func TestRefusesMalformedAndHugeLists(t *testing.T) {
	for list, want := range invalid {
		_, err := hostlist.Expand(list)
		assert.ErrorContains(t, err, want, list)
	}
}

func FuzzExpand(f *testing.F) {
	for _, seeds := range []map[string]string{valid, invalid} {
		for list := range seeds {
			f.Add(list)
		}
	}
	f.Fuzz(func(t *testing.T, list string) {
		hosts, err := hostlist.Expand(list)
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(hosts), hostlist.MaxHosts)
		for _, host := range hosts {
			if host == "" || len(host) > hostlist.MaxNameLen || strings.ContainsAny(host, "[], ") {
				t.Fatalf("%q is no plain name", host)
			}
		}
		again, err := hostlist.Expand(strings.Join(hosts, ","))
		require.NoError(t, err)
		require.Equal(t, hosts, again, "a list of plain names expands to itself")
	})
}
