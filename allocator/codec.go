package allocator

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// version is what this program writes. It reads that and all before it. Within a version the format grows
// by top-level fields, which a reader that does not know them carries along. A change that such
// a reader would do harm with, as by overlooking something that the node owes, needs a new version.
const version = 4

type stored struct {
	Version int `json:"version"`
	Record
}

// retiredFields are those of earlier versions that nothing reads any more.
var retiredFields = []string{"needs", "batch", "sealed", "sealer", "limit", "earmark", "partner"}

// upgrade fills in what an earlier version left unsaid.
func (s *stored) upgrade() {
	if s.Version == version {
		return
	}
	for _, name := range retiredFields {
		delete(s.newer, name)
	}
	if len(s.newer) == 0 {
		s.newer = nil
	}
	if s.Version > 2 {
		return
	}
	for i := range s.Kept {
		// Version 2 named a cache by its inputs.
		k := &s.Kept[i]
		k.Inputs = k.Path[strings.LastIndex(k.Path, "-")+1:]
	}
}

var knownFields = func() []string {
	names := []string{"version"}
	for _, f := range reflect.VisibleFields(reflect.TypeFor[Record]()) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			names = append(names, name)
		}
	}
	return names
}()

// Encode returns the stored form of a record, which is "" for the zero record.
func Encode(r Record) (string, error) {
	data, err := json.Marshal(stored{Version: version, Record: r})
	if err == nil && len(r.newer) > 0 {
		var more []byte
		if more, err = json.Marshal(r.newer); err == nil {
			data = slices.Concat(data[:len(data)-1], []byte{','}, more[1:])
		}
	}
	if err != nil {
		return "", fmt.Errorf("encode record: %w", err)
	}
	if !slices.Contains(data, ',') { // nothing but the version
		return "", nil
	}
	return string(data), nil
}

// Decode is the inverse of [Encode]. It refuses a version or state that it does
// not know, and keeps fields that it does not know for the next Encode.
func Decode(data string) (Record, error) {
	if data == "" {
		return Record{}, nil
	}
	var s stored
	strict := json.NewDecoder(strings.NewReader(data))
	strict.DisallowUnknownFields()
	if strict.Decode(&s) != nil || strict.InputOffset() != int64(len(data)) {
		var err error
		if s, err = decodeNewer([]byte(data)); err != nil {
			return Record{}, fmt.Errorf("the record is not valid: %w", err)
		}
	}
	if err := s.validate(); err != nil {
		return Record{}, err
	}
	s.upgrade()
	return s.Record, nil
}

func decodeNewer(data []byte) (stored, error) {
	var s stored
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return s, err
	}
	// Another version may give other types to the same fields.
	if err := json.Unmarshal(data, &s); err != nil && s.Version <= version {
		return s, err
	}
	for name, value := range fields {
		if !slices.ContainsFunc(knownFields, func(known string) bool { return strings.EqualFold(known, name) }) {
			if s.newer == nil {
				s.newer = map[string]json.RawMessage{}
			}
			s.newer[name] = value
		}
	}
	return s, nil
}

func (s *stored) validate() error {
	if s.Version < 1 || s.Version > version {
		return fmt.Errorf("the record has version %d, which this program does not know; upgrade it", s.Version)
	}
	switch s.State {
	case Idle, Quarantined, Retiring:
		if s.Owner.UID != "" {
			return fmt.Errorf("the record is %s but has an owner", s.State)
		}
	case Preparing, Open, Draining, Wiping:
		if s.Owner.UID == "" {
			return errors.New("the record is a claim with no owner")
		}
	case Unfencing:
	default:
		return fmt.Errorf("the record has the unknown state %q; upgrade this program", string(s.State))
	}
	return nil
}
