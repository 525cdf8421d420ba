package bill

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator/usage"
)

func TestLayouts(t *testing.T) {
	date := time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC)
	research := usage.Total{Account: usage.Account{Queue: "research", Namespace: "vision", Type: "h100"}, NodeSeconds: 432000000}
	odd := usage.Total{Account: usage.Account{Queue: "=1+1,2", Namespace: "007"}, NodeSeconds: 1800.5}
	days := []usage.Day{{Date: date, Totals: []usage.Total{odd, research}}, {Date: date.AddDate(0, 0, 1), Totals: []usage.Total{research}}}

	var out strings.Builder
	require.NoError(t, WriteCSV(&out, days))
	assert.Equal(t, `day,queue,namespace,type,node_seconds
2030-01-07,"'=1+1,2",'007,,1800.5
2030-01-07,research,vision,h100,432000000
2030-01-08,research,vision,h100,432000000
`, out.String())
	assert.Equal(t, [][]string{{"=1+1,2", "007", "", "0.500"}, {"research", "vision", "h100", "240000.000"}}, Table(days)[1:])
	assert.Equal(t, Row{"2030-01-07", "=1+1,2", "007", "", 1800.5}, Rows(days)[0])
	assert.NotNil(t, Rows(nil), "JSON has an empty list")
}

func TestNamesStayText(t *testing.T) {
	for _, name := range []string{"=cmd", "+1", "-1", "@sum", "\t=1", "1e5", "2030-01", "007", "TRUE", "false", "mar-1", "sept2", "december-2030"} {
		assert.Equal(t, "'"+name, asText(name))
	}
	for _, name := range []string{"", "research", "p5.48xlarge", "marketing-1", "may", "truer"} {
		assert.Equal(t, name, asText(name))
	}
}
