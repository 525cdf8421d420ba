// Package bill lays out usage for people, spreadsheets and programs.
package bill

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"time"

	"github.com/paddock/paddock/allocator/usage"
)

// Row is the use of one account on one day.
type Row struct {
	Day         string  `json:"day"`
	Queue       string  `json:"queue"`
	Namespace   string  `json:"namespace"`
	Type        string  `json:"type"`
	NodeSeconds float64 `json:"nodeSeconds"`
}

// Rows is never nil.
func Rows(days []usage.Day) []Row {
	rows := []Row{}
	for _, d := range days {
		for _, t := range d.Totals {
			rows = append(rows, Row{d.Date.Format(time.DateOnly), t.Queue, t.Namespace, t.Type, t.NodeSeconds})
		}
	}
	return rows
}

// Table returns a header, and each account's total over all the days.
func Table(days []usage.Day) [][]string {
	lines := [][]string{{"QUEUE", "NAMESPACE", "TYPE", "NODE-HOURS"}}
	for _, t := range usage.Sum(days) {
		lines = append(lines, []string{t.Queue, t.Namespace, t.Type, strconv.FormatFloat(t.NodeSeconds/3600, 'f', 3, 64)})
	}
	return lines
}

// WriteCSV writes a header and the [Rows].
func WriteCSV(out io.Writer, days []usage.Day) error {
	records := [][]string{{"day", "queue", "namespace", "type", "node_seconds"}}
	for _, r := range Rows(days) {
		records = append(records, []string{r.Day, asText(r.Queue), asText(r.Namespace), asText(r.Type), strconv.FormatFloat(r.NodeSeconds, 'f', -1, 64)})
	}
	return csv.NewWriter(out).WriteAll(records)
}

const month = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)`

// notText matches what a spreadsheet may take for a formula, a number, a truth value or a date, even in quotes.
var notText = regexp.MustCompile(`(?i)^[^a-z]|^(true|false)$|^` + month + `[-. ]?[0-9][-. 0-9]*$`)

// asText puts an apostrophe before such a name. No name starts with one, so a program can take it off again.
func asText(name string) string {
	if notText.MatchString(name) {
		return "'" + name
	}
	return name
}
