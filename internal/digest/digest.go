// Package digest makes the short hashes that name and fingerprint things.
// They are stored, so a result for a given input never changes.
package digest

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
)

// Of returns 16 hex digits. Moving text from one part to another changes them.
func Of(parts ...string) string {
	sum := sum(parts)
	var out [16]byte
	hex.Encode(out[:], sum[:8])
	return string(out[:])
}

// Fraction returns a number in [0, 1) that is evenly spread over inputs.
func Fraction(parts ...string) float64 {
	sum := sum(parts)
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
}

// JSON hashes the JSON form of v, which must have one. A field added to v
// leaves old results intact as long as it is omitted when empty.
func JSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return Of(string(data))
}

func sum(parts []string) [sha256.Size]byte {
	buf := make([]byte, 0, 192)
	for _, p := range parts {
		buf = append(binary.AppendUvarint(buf, uint64(len(p))), p...)
	}
	return sha256.Sum256(buf)
}
