package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// job has its times in seconds.
type job struct {
	submit, nodes, run, requested int
	start                         int
	team                          string
}

var columns = []string{"submit_s", "nodes", "run_s", "requested_s"}

func readTrace(path string, poolSize int) (jobs []*job, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	rows := csv.NewReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	rows.FieldsPerRecord = -1 // A line of spaces has one field, and is skipped below.
	header, err := rows.Read()
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: read the header: %w", path, err)
	}
	placeOf := func(name string) int {
		return slices.IndexFunc(header, func(have string) bool { return strings.EqualFold(strings.TrimSpace(have), name) })
	}
	var places []int
	teams := placeOf("team")
	for _, name := range columns {
		place := placeOf(name)
		if place < 0 {
			return nil, fmt.Errorf("%s: the first line must name the columns %s, with commas between them; it lacks %s", path, strings.Join(columns, ", "), name)
		}
		places = append(places, place)
	}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		line, _ := rows.FieldPos(0)
		if len(row) != len(header) {
			return nil, fmt.Errorf("%s: line %d has %d fields, and the header has %d", path, line, len(row), len(header))
		}
		j, err := parseJob(row, places, poolSize)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, line, err)
		}
		if teams >= 0 {
			j.team = strings.TrimSpace(row[teams])
		}
		jobs = append(jobs, j)
	}
	if len(jobs) == 0 {
		return nil, fmt.Errorf("%s has no jobs", path)
	}
	return jobs, nil
}

func parseJob(row []string, places []int, poolSize int) (*job, error) {
	j := &job{}
	for i, field := range []*int{&j.submit, &j.nodes, &j.run, &j.requested} {
		value, err := strconv.ParseUint(strings.TrimSpace(row[places[i]]), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s is %q, and must be a whole number that is not negative", columns[i], row[places[i]])
		}
		*field = int(value)
	}
	if j.nodes < 1 || j.nodes > poolSize {
		return nil, fmt.Errorf("the job needs %d nodes, and must need from 1 to %d", j.nodes, poolSize)
	}
	if j.requested > 0 {
		j.run = min(j.run, j.requested)
	}
	return j, nil
}
