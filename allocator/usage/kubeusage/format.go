package kubeusage

// This file has the stored form: JSON, which is compressed so that a ConfigMap holds the day of over 20,000 accounts.

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
)

const (
	namePrefix = "paddock-usage-"
	poolLabel  = "paddock.dev/usage-of"
	// dayLabel is on the days of the archive. Its value is a number, so that a selector can compare it.
	dayLabel = "paddock.dev/usage-day"

	formatKey, format = "format", "1"
	dataKey           = "usage.json.gz"
	// maxJSON is far more than a ConfigMap of real usage expands to.
	maxJSON = 64 << 20
)

func dayValue(date time.Time) string { return date.UTC().Format("20060102") }

// ledger is what the cache keeps of one. It is empty if it has a fault.
type ledger struct {
	usage.Ledger
	fault error
}

func readLedger(m *corev1.ConfigMap) *ledger {
	l, err := decode[usage.Ledger](m)
	if err != nil {
		return &ledger{fault: err}
	}
	l.Version = m.ResourceVersion
	return &ledger{Ledger: l}
}

func encode[T usage.Ledger | usage.Day](meta metav1.ObjectMeta, value T) (*corev1.ConfigMap, error) {
	var data bytes.Buffer
	zipper := gzip.NewWriter(&data)
	if err := errors.Join(json.NewEncoder(zipper).Encode(value), zipper.Close()); err != nil {
		return nil, fmt.Errorf("encode ConfigMap %s/%s: %w", meta.Namespace, meta.Name, err)
	}
	return &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{formatKey: format}, BinaryData: map[string][]byte{dataKey: data.Bytes()}}, nil
}

// decode fails with a refusal, since to try again would not help.
func decode[T usage.Ledger | usage.Day](m *corev1.ConfigMap) (value T, _ error) {
	refuse := func(why string) error {
		return &paddock.RefusedError{Reason: "UsageUnreadable", Message: fmt.Sprintf("ConfigMap %s/%s %s", m.Namespace, m.Name, why)}
	}
	if have := m.Data[formatKey]; have != format {
		return value, refuse(fmt.Sprintf("has the format %q, and this version reads %q; upgrade this program", have, format))
	}
	var data []byte
	unzipper, err := gzip.NewReader(bytes.NewReader(m.BinaryData[dataKey]))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipper, maxJSON))
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, refuse(fmt.Sprintf("cannot be read, so restore or delete it: %s: %v", dataKey, err))
	}
	return value, nil
}
