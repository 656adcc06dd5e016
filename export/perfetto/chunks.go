package perfetto

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	pb "gotrace/internal/perfettopb"
)

// Compression is how a trace's packets are compressed.
type Compression uint8

// The kinds of compression.
const (
	Zstd    Compression = iota // the fastest and smallest; Perfetto reads it from v58
	Deflate                    // for older releases of Perfetto
	None
)

var compressionNames = []string{Zstd: "zstd", Deflate: "deflate", None: "none"}

// String returns the name that ParseCompression takes.
func (c Compression) String() string {
	if c > None {
		return fmt.Sprintf("Compression(%d)", c)
	}
	return compressionNames[c]
}

// ParseCompression takes "zstd", "deflate" or "none".
func ParseCompression(name string) (Compression, error) {
	if i := slices.Index(compressionNames, name); i >= 0 {
		return Compression(i), nil
	}
	return 0, fmt.Errorf("unknown compression %q; use zstd, deflate or none", name)
}

const (
	// chunkSize is how many bytes of packets are compressed together.
	chunkSize = 512 << 10
	// maxWorkers is more compressors than one encoding goroutine keeps busy.
	maxWorkers = 3
)

// chunks compresses runs of whole packets, on other goroutines if there are
// cores for them, and writes them in order from the caller's.
type chunks struct {
	w           io.Writer
	compression Compression
	plain       []byte // packets to write, uncompressed, before any further chunk
	busy, idle  []*chunk
	err         error
}

// A chunk is the buffers and compressor of one worker.
type chunk struct {
	in, packet []byte
	out        bytes.Buffer
	zstd       *zstd.Encoder
	zlib       *zlib.Writer
	done       chan error
}

// add takes packets, and returns an empty buffer in exchange.
func (c *chunks) add(packets []byte) []byte {
	if len(packets) == 0 || c.err != nil {
		return packets[:0]
	}
	if c.compression >= None {
		c.write(packets)
		return packets[:0]
	}
	workers := min(runtime.GOMAXPROCS(0)-1, maxWorkers)
	for len(c.busy) > 0 && (len(c.busy) >= workers || len(c.busy[0].done) > 0) {
		c.collect()
	}
	var k *chunk
	if n := len(c.idle); n > 0 {
		k, c.idle = c.idle[n-1], c.idle[:n-1]
	} else {
		k = &chunk{done: make(chan error, 1)}
	}
	k.in, packets = packets, k.in[:0]
	c.busy = append(c.busy, k)
	if workers > 0 {
		go func() { k.done <- k.compress(c.compression) }()
	} else {
		k.done <- k.compress(c.compression)
		c.collect()
	}
	return packets
}

// collect waits for the oldest chunk and writes it.
func (c *chunks) collect() {
	k := c.busy[0]
	if err := <-k.done; c.err == nil {
		c.err = err
	}
	c.write(k.packet)
	c.busy, c.idle = slices.Delete(c.busy, 0, 1), append(c.idle, k)
}

func (c *chunks) flush() error {
	for len(c.busy) > 0 {
		c.collect()
	}
	c.write(nil)
	return c.err
}

func (c *chunks) write(b []byte) {
	for _, part := range [...][]byte{c.plain, b} {
		if len(part) > 0 && c.err == nil {
			_, c.err = c.w.Write(part)
		}
	}
	c.plain = nil
}

// compress turns k.in into k.packet.
func (k *chunk) compress(compression Compression) (err error) {
	k.out.Reset()
	field := protowire.Number(pb.PacketZstd)
	if compression == Deflate {
		field, err = pb.PacketDeflate, k.deflate()
	} else {
		err = k.zstandard()
	}
	n := k.out.Len()
	k.packet = appendLength(k.packet[:0], pb.TracePacketField, protowire.SizeTag(field)+protowire.SizeBytes(n))
	k.packet = append(appendLength(k.packet, field, n), k.out.Bytes()...)
	return err
}

func (k *chunk) zstandard() (err error) {
	if k.zstd == nil {
		// With the window set before the level, blocks keep their full size and
		// half as many entropy tables are built.
		k.zstd, err = zstd.NewWriter(nil, zstd.WithWindowSize(chunkSize), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(1))
		if err != nil {
			return err
		}
	}
	_, err = k.out.Write(k.zstd.EncodeAll(k.in, k.out.AvailableBuffer()))
	return err
}

func (k *chunk) deflate() (err error) {
	if k.zlib == nil {
		if k.zlib, err = zlib.NewWriterLevel(nil, 3); err != nil {
			return err
		}
	}
	k.zlib.Reset(&k.out)
	if _, err := k.zlib.Write(k.in); err != nil {
		return err
	}
	return k.zlib.Close()
}
