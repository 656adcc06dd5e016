package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on compressed input. Real traces expand by 50 at most; deflate can
// reach 1,000 and zstd far more.
const (
	maxExpansion  = 500
	freeExpansion = 64 << 20  // allowed whatever the ratio
	maxWindow     = 128 << 20 // zstd --long
	maxLayers     = 2
)

// headSize is how much of a file detection looks at.
const headSize = 64 << 10

// An input is a file's contents, decompressed and in UTF-8.
type input struct {
	*bufio.Reader
	head    []byte // valid until the first Read
	plain   bool   // whether these are the file's own bytes
	decoder []*zstd.Decoder
}

func (in *input) close() {
	for _, d := range in.decoder {
		d.Close()
	}
}

type countingReader struct {
	io.Reader
	n int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += int64(n)
	return n, err
}

// An expansion is a decompressor's output, held to the limit.
type expansion struct {
	countingReader
	compressed *countingReader
}

func (x *expansion) Read(p []byte) (int, error) {
	if x.n > freeExpansion+maxExpansion*x.compressed.n {
		return 0, fmt.Errorf("the file expands by more than the limit of %d times; if it is a real trace, decompress it first", maxExpansion)
	}
	n, err := x.countingReader.Read(p)
	switch {
	case err == nil, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = fmt.Errorf("the zstd window is over the limit of %d MiB; decompress the file first", maxWindow>>20)
	default:
		err = fmt.Errorf("cannot decompress: %w; copy the file again", err)
	}
	return n, err
}

// stickyReader repeats its first error, which a Peek would otherwise use up.
type stickyReader struct {
	io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(p)
	}
	return n, s.err
}

// openInput removes compression and byte-order marks.
func openInput(src io.Reader) (_ *input, err error) {
	file := &countingReader{Reader: src}
	in := &input{plain: true}
	defer func() {
		if err != nil {
			in.close()
		}
	}()
	src = file
	for layer := 0; ; layer++ {
		in.Reader = bufio.NewReaderSize(&stickyReader{Reader: src}, headSize)
		if in.head, err = in.Peek(headSize); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, err
		}
		starts := func(magic string) bool { return bytes.HasPrefix(in.head, []byte(magic)) }
		switch {
		case len(in.head) == 0 && errors.Is(err, io.EOF):
			return nil, errors.New("the file is empty; check that the recording finished")
		case len(in.head) == 0:
			return nil, errors.New("the file is truncated before its first whole block; copy it again")
		case layer > maxLayers+1:
			return nil, errors.New("the file is compressed too many times over; decompress it first")
		case starts("\x1f\x8b"):
			if src, err = gzip.NewReader(in.Reader); err != nil {
				return nil, fmt.Errorf("the gzip header is truncated or damaged: %w; copy the file again", err)
			}
			src = &expansion{countingReader{Reader: src}, file}
		case starts("\x28\xb5\x2f\xfd"), len(in.head) > 4 && in.head[0]&0xf0 == 0x50 && string(in.head[1:4]) == "\x2a\x4d\x18":
			d, err := zstd.NewReader(in.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderMaxMemory(maxWindow))
			if err != nil {
				return nil, err
			}
			in.decoder = append(in.decoder, d)
			src = &expansion{countingReader{Reader: d}, file}
		case starts("\xef\xbb\xbf"):
			_, _ = in.Discard(3) // they have been peeked
			src = in.Reader
		case starts("\xff\xfe"), starts("\xfe\xff"):
			src = transform.NewReader(in.Reader, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder())
		default:
			return in, nil
		}
		in.plain = false
	}
}
