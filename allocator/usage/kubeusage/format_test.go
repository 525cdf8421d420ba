package kubeusage

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
)

func sample(t *testing.T, name string) *corev1.ConfigMap {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	var m corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(data, &m))
	return &m
}

// The samples are as a release stored them, and are never edited.
func TestStoredSamplesOpenWhole(t *testing.T) {
	account := usage.Account{Queue: "research", Namespace: "vision", Type: "h100"}
	day := usage.Day{Date: time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC), Totals: []usage.Total{{Account: account, NodeSeconds: 7200.5}}}
	assert.Equal(t, &ledger{Ledger: usage.Ledger{
		Version: "7", At: day.Date.Add(time.Hour + 250*time.Millisecond), Held: []usage.Holding{{Account: account, Nodes: 2}}, Days: []usage.Day{day},
		Decayed: []usage.Total{{Account: usage.Account{Queue: "research", Namespace: "vision"}, NodeSeconds: 7185.665}},
	}}, readLedger(sample(t, "ledger-1.yaml")))

	archived, err := decode[usage.Day](sample(t, "day-1.yaml"))
	require.NoError(t, err)
	assert.Equal(t, day, archived)
}

func TestWhatCannotBeReadIsRefusedWithItsCause(t *testing.T) {
	for cause, damage := range map[string]func(*corev1.ConfigMap){
		`has the format "2"`: func(m *corev1.ConfigMap) { m.Data[formatKey] = "2" },
		"unexpected EOF":     func(m *corev1.ConfigMap) { m.BinaryData[dataKey] = m.BinaryData[dataKey][:40] },
		"invalid header":     func(m *corev1.ConfigMap) { m.BinaryData[dataKey] = []byte(`{"at": "2030-01-07T00:00:00Z"}`) },
		"restore or delete":  func(m *corev1.ConfigMap) { m.BinaryData = nil },
	} {
		m := sample(t, "ledger-1.yaml")
		damage(m)
		var refused *paddock.RefusedError
		require.ErrorAs(t, readLedger(m).fault, &refused)
		assert.Contains(t, refused.Message, "ConfigMap paddock-system/paddock-usage-sample")
		assert.Contains(t, refused.Message, cause)
	}
}

func TestTheLedgerOfABusyDayFitsAConfigMap(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	l := usage.Ledger{Days: make([]usage.Day, 1)}
	for i := range 20000 {
		var name [16]byte
		_, _ = random.Read(name[:])
		account := usage.Account{Queue: fmt.Sprint("queue-", i/100), Namespace: "job-" + hex.EncodeToString(name[:]), Type: "p5.48xlarge"}
		total := usage.Total{Account: account, NodeSeconds: float64(random.Uint64()%1e9) / 1000}
		l.Days[0].Totals = append(l.Days[0].Totals, total)
		if i < 5000 {
			l.Held = append(l.Held, usage.Holding{Account: account, Nodes: 1})
		}
		if i < 2000 {
			l.Decayed = append(l.Decayed, total)
		}
	}
	m, err := encode(metav1.ObjectMeta{}, l)
	require.NoError(t, err)
	assert.Less(t, len(m.BinaryData[dataKey]), corev1.MaxSecretSize)
}
